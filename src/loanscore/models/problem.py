"""A design with its sample, penalty and link, solved in one stage or, with rejects, in two."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from loanscore.conf.modelling import ErrorKind
from loanscore.errors import InputError
from loanscore.models.anchored_curve import AnchoredCurve
from loanscore.models.bootstrap import bootstrap
from loanscore.models.cohorts import to_one_level
from loanscore.models.design import Design
from loanscore.models.estimation import Estimation, estimate
from loanscore.models.links import Link
from loanscore.models.parcelling import parcelled, two_stage_covariance
from loanscore.models.sample import Sample
from loanscore.models.solver import Bounds


@dataclass(frozen=True)
class Problem:
    design: Design
    scale: np.ndarray
    sample: Sample
    scoring: int
    """How many columns score a loan. The cohorts' come after them."""
    penalty: np.ndarray
    bounds: Bounds | None
    link: Link
    start: np.ndarray | None

    def taking(self, rows: np.ndarray, sample: Sample) -> Problem:
        return replace(self, design=self.design.taking(rows), scale=self.scale[rows], sample=sample)

    def estimate(self, errors: ErrorKind | None, *, in_full: bool = False) -> Estimation:
        found = estimate(
            self.design,
            self.sample,
            errors=errors,
            penalty=self.penalty,
            bounds=self.bounds,
            start=self.start,
            link=self.link,
            scale=self.scale,
            in_full=in_full,
        )
        if not found.converged and self.link.is_logit and not self.scale.shape[1]:
            raise InputError(
                f"The fit did not converge in {found.steps} steps. Remove terms that nearly repeat "
                "each other or that only a few loans inform."
            )
        return found

    def homoskedastic(self) -> float:
        """The log-likelihood without the scale's terms."""
        link = self.link.model_copy(update={"has_mode_at_zero": False})
        return replace(self, scale=self.scale[:, :0], link=link).solve()[0].log_likelihood

    def log_odds(self, found: Estimation) -> np.ndarray:
        numerator = self.design.uncentred().times(found.coefficients)
        return found.link.log_odds(
            numerator * np.exp(-self.scale[:, : len(found.spreads)] @ found.spreads)
        )

    def solve(
        self, errors: ErrorKind | None = None, *, in_full: bool = False
    ) -> tuple[Estimation, Sample]:
        """The estimate, and the sample with any rejects' inferred outcomes."""
        sample = self.sample
        if sample.is_reject is None:
            return self.estimate(errors, in_full=in_full), sample
        rows = np.flatnonzero(~sample.is_reject)
        known = replace(sample.taking(rows), is_reject=None)
        first = self.log_odds(self.taking(rows, known).estimate(None))
        # Both stages weigh a loan alike, so that the same penalty means the same in each.
        unit = known.on_information_scale().weights[0] / known.weights[0]
        final = replace(parcelled(sample, first), weight=sample.weights * unit)
        second = replace(self, sample=Sample(final.is_bad, final.weight)).estimate(None)
        if errors == "two-stage":
            kept = ~second.aliased
            design, expand = self.design.keeping(kept), self.design.uncentring[:, kept]
            spread = two_stage_covariance(
                design, final, first, self.log_odds(second), self.penalty[np.ix_(kept, kept)]
            )
            second = replace(second, covariance=expand @ spread @ expand.T)
        likelihoods = {
            name: getattr(second, name) / unit for name in ("log_likelihood", "null_log_likelihood")
        }
        return replace(second, **likelihoods), replace(final, weight=sample.weight)


def bootstrapped(
    problem: Problem, found: Estimation, fitted: np.ndarray, draws: int
) -> tuple[np.ndarray, int]:
    """Every stage is fitted again. Shapes that ended on a bound stay there.

    `fitted` are the scoring coefficients.
    """
    link = found.link
    on_bounds = {name: value for name, value in link.shapes.items() if name not in link.estimated}
    inside = {name: link.shapes[name] for name in link.estimated}
    warm = replace(
        problem, link=link.model_copy(update={"fixed": link.fixed | on_bounds, "shapes": inside})
    )
    return bootstrap(partial(_refit, warm, found, fitted), problem.sample, draws)


def _refit(
    problem: Problem, found: Estimation, fitted: np.ndarray, rows: np.ndarray, sample: Sample
) -> np.ndarray | None:
    link, drawn = found.link, problem.taking(rows, sample)
    again, outcomes = drawn.solve()
    is_alike = np.array_equal([again.aliased, again.separated], [found.aliased, found.separated])
    if not is_alike or type(again.link.distribution) is not type(link.distribution):
        return None
    parameters, _ = to_one_level(
        drawn.design.uncentred(), drawn.scale, again, outcomes, problem.scoring
    )
    coefficients = parameters[: problem.scoring]
    shapes = np.array([again.link.shapes[name] for name in link.estimated])
    if link.estimated and link.anchors:
        # The textbook scale is far from linear in the shapes: carry a draw to this fit's.
        curve = AnchoredCurve(link, link.anchors)
        coefficients = curve.textbook(link, curve.anchored(again.link, coefficients))
        moved = shapes - [link.shapes[name] for name in link.estimated]
        coefficients += curve.drift(link, fitted) @ moved
    return np.concatenate([coefficients, again.spreads, shapes])
