"""The finished model, and its file."""

from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from pydantic import Field

from loanscore.conf.data import LabelSettings
from loanscore.conf.lending import PointsSettings
from loanscore.conf.modelling import TableSettings
from loanscore.conf.settings import SettingsSource, load_settings
from loanscore.models.equation import Equation
from loanscore.models.fit import Fit
from loanscore.monitoring.baseline import Baseline
from loanscore.scorecard.evaluation import Evaluation
from loanscore.scorecard.history import Level, Provenance, RejectFindings, Specification
from loanscore.scorecard.loans import FittedLoans
from loanscore.scorecard.reasons import Means
from loanscore.scorecard.target import Target
from loanscore.workspace import ModelFile

if TYPE_CHECKING:
    from statsmodels.base.model import LikelihoodResultsWrapper


class Scorecard(ModelFile):
    """A fitted model. It takes loans as they come: Polars, pandas or Arrow frames, or files."""

    id: str | None = Field(None, pattern=r"^\w+$")
    """Its name in the workspace that built it."""
    target: Target
    """What it predicts: the column, and which of its values are bad."""
    table: TableSettings
    """How the development table's columns were named and coded."""
    specification: Specification
    """What was asked of the terms, and how they were chosen."""
    fit: Fit
    """The terms and coefficients, with their covariance and likelihood."""
    level: Level
    """The bad rate that the PDs are set to."""
    scale: PointsSettings
    """How odds become points."""
    means: Means
    """The average loan, against which reasons are measured."""
    band_edges: tuple[float, ...]
    """The development PDs' deciles."""
    band_shares: tuple[float, ...]
    """The share of development loans in each of those bands."""
    evaluations: dict[str, Evaluation] = {}
    """By sample. They are of the model as tested: before any refit or recalibration."""
    is_refitted: bool = False
    """Whether the tested terms were then fitted again, on the test samples too."""
    rejects: RejectFindings | None = None
    """What reject inference found, if it was used."""
    provenance: Provenance | None = None
    """Hashes of the data, settings and code, for a model that `build` made."""
    baseline: Baseline | None = None
    """What the monitor compares later vintages with, and the blind spots."""
    fitted: FittedLoans
    """Hashed keys of the loans that it was fitted on, so that no later test grades them."""

    @property
    def equation(self) -> Equation:
        """The cleaning rules, terms, coefficients and link that turn a loan into a PD."""
        return self.fit.equation

    @property
    def label(self) -> LabelSettings | None:
        """The definition of bad, if it was built on payment histories."""
        return self.provenance.label if self.provenance else None

    @property
    def is_synthetic(self) -> bool:
        """Whether a workspace built it on synthetic loans."""
        return bool(self.provenance and self.provenance.is_synthetic)

    @property
    def results(self) -> LikelihoodResultsWrapper:
        """A statsmodels results object: `params`, `bse`, `pvalues`, `t_test`, `summary` and
        more.
        """
        from loanscore.models.inference import results_of

        return results_of(self.fit, self.target.column)

    def predict(self, loans: Any, settings: SettingsSource = None) -> np.ndarray:
        """Each loan's probability of default."""
        from loanscore.scorecard.scoring import Scorer

        return Scorer(self, load_settings(settings)).predict(loans)

    def score(
        self, loans: Any, settings: SettingsSource = None, *, detail: bool = False
    ) -> pl.DataFrame:
        """For every row, in order: its id, PD, points, reasons and flags.

        `detail` adds the points that each variable gains or loses against the average loan.
        """
        from loanscore.scorecard.scoring import Scorer

        return pl.concat(Scorer(self, load_settings(settings), detail).score(loans))

    def marginal_effects(self, loans: Any, settings: SettingsSource = None) -> pl.DataFrame:
        """Each raw variable's average effect on the PD of these loans, with its error."""
        from loanscore.scorecard.grading import marginal_effects_table

        return marginal_effects_table(self, loans, load_settings(settings))

    def to_sql(self, table: str = "loans", settings: SettingsSource = None) -> str:
        """A query, for DuckDB or SQLite, that gives what `score` gives."""
        from loanscore.scorecard.sql import scoring_query

        return scoring_query(self, table, load_settings(settings))

    def __str__(self) -> str:
        names = ", ".join(trait.name for trait in self.equation.traits)
        return f"Scorecard for {self.target.column}, fitted on {self.fit.rows:,} loans: {names}"

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<p>{escape(str(self))}</p><pre>{escape(self.results.summary().as_text())}</pre>"


load = Scorecard.load
