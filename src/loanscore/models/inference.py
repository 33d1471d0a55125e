"""A fit as a statsmodels results object: the tests, intervals and summary that users know."""

from types import SimpleNamespace

import numpy as np
import pandas
from statsmodels.base.data import PandasData
from statsmodels.base.model import LikelihoodModelResults, LikelihoodResultsWrapper
from statsmodels.iolib.summary import Summary

from loanscore.measures.calibration import ChiSquare
from loanscore.models.anchored_curve import without_drift
from loanscore.models.fit import Fit


def _reported(fit: Fit) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The parameters' names, values and covariance. Burr's and the scobit's shape is its log."""
    equation, link = fit.equation, fit.equation.link
    names = [*equation.labels, *equation.scale_labels, *link.estimated]
    values = np.array(
        [
            *equation.coefficients,
            *equation.scale_coefficients,
            *map(link.shapes.get, link.estimated),
        ]
    )
    slopes = np.ones(len(names))
    if link.estimated and names[-1] in ("inverse_p", "inverse_q"):
        names[-1], values[-1], slopes[-1] = "log_shape", -np.log(values[-1]), -1 / values[-1]
    kept = [position for position, name in enumerate(names) if name not in fit.aliased]
    covariance = fit.covariance * np.outer(slopes, slopes)
    return [names[position] for position in kept], values[kept], covariance[np.ix_(kept, kept)]


class Results(LikelihoodModelResults):
    """Built from our coefficients and covariance. Aliased coefficients are left out."""

    def __init__(self, fit: Fit, target: str) -> None:
        names, coefficients, covariance = _reported(fit)
        columns = pandas.DataFrame(np.eye(len(names)), columns=names)
        data = PandasData(pandas.Series(np.zeros(len(names)), name=target), columns, hasconst=True)
        model = SimpleNamespace(data=data, exog_names=names, endog_names=target, k_constant=1)
        super().__init__(model, coefficients, covariance)
        self._fit, self.cov_type = fit, fit.errors
        self.nobs, self.df_model = fit.observations, fit.degrees - 1
        self.df_resid = self.nobs - fit.degrees
        self.llnull = fit.null_log_likelihood
        self.prsquared = 1 - self.llf / self.llnull
        self.aic = 2 * fit.degrees - 2 * self.llf
        self.bic = np.log(self.nobs) * fit.degrees - 2 * self.llf

    @property
    def llf(self) -> float:
        return self._fit.log_likelihood

    def overall_test(self) -> tuple[str, ChiSquare] | None:
        """That every slope is zero: by likelihood ratio where that is valid, else by Wald."""
        fit = self._fit
        slopes = len(fit.equation.coefficients) - len(fit.aliased) - 1
        if not slopes or fit.is_penalised or fit.at_bound:
            return None
        is_classical = fit.errors in ("hessian", "expected", "opg") and not fit.equation.link.free
        if is_classical and not (fit.cohort_shifts or fit.separated or fit.equation.scale_terms):
            return "LR", ChiSquare.of(2 * (self.llf - self.llnull), slopes)
        equation = fit.equation
        kept = [
            position for position, name in enumerate(equation.labels) if name not in fit.aliased
        ]
        steady = without_drift(equation.link, np.array(equation.coefficients), fit.covariance)
        covariance = np.pad(steady[np.ix_(kept, kept)], (0, len(self.params) - len(kept)))
        standardised = (
            np.eye(len(self.params))[1 : slopes + 1]
            / np.sqrt(np.diag(covariance))[1 : slopes + 1, None]
        )
        wald = self.wald_test(standardised, cov_p=covariance, scalar=True)
        return "Wald", ChiSquare.of(wald.statistic, int(wald.df_denom))

    def summary(self) -> Summary:
        left = [
            ("Dep. Variable:", [self.model.endog_names]),
            ("Link:", [self._fit.equation.link.name]),
            ("Covariance Type:", [self.cov_type]),
            ("No. Observations:", [f"{self.nobs:,.0f}"]),
        ]
        right = [
            ("Log-Likelihood:", [f"{self.llf:.4f}"]),
            ("LL-Null:", [f"{self.llnull:.4f}"]),
            ("Pseudo R-squ.:", [f"{self.prsquared:.4f}"]),
            ("Df Model:", [f"{self.df_model:.4g}"]),
        ]
        names = {"yname": self.model.endog_names, "xname": self.model.exog_names}
        summary = Summary()
        summary.add_table_2cols(self, title="Regression Results", gleft=left, gright=right, **names)
        summary.add_table_params(self, use_t=False, **names)
        return summary


def results_of(fit: Fit, target: str) -> LikelihoodResultsWrapper:
    """The wrapper puts the coefficients' names on every array."""
    return LikelihoodResultsWrapper(Results(fit, target))
