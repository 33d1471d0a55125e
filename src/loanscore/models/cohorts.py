"""An intercept for each pooled cohort while fitting, and one level for scoring."""

import numpy as np
from scipy.special import expit

from loanscore.models.bases import Levels
from loanscore.models.design import Design
from loanscore.models.likelihood import Logit
from loanscore.models.sample import Sample
from loanscore.models.solver import maximise
from loanscore.models.terms import Term

COHORT = " cohort"
"""The cohort's name among the variables. Column names are stripped, so none can have it."""

COHORT_RIDGE = 0.5
"""Worth half a bad: it keeps a cohort with no bads finite, and barely moves any other."""


def cohort_terms(sample: Sample) -> list[Term]:
    """The term that goes last in a fit, if the sample pools cohorts."""
    if sample.cohort is None or sample.cohort.min() == sample.cohort.max():
        return []
    shares = np.bincount(sample.cohort, sample.weight) / sample.weights.sum()
    cohorts = range(len(shares))
    levels = Levels(
        variable=COHORT,
        node_of_level=tuple(cohorts),
        names=tuple(map(str, cohorts)),
        centres=tuple(shares.tolist()),
    )
    return [Term(bases=(levels,))]


def level_shift(index: np.ndarray, sample: Sample) -> float:
    """What to add to the log-odds for the mean PD to equal the sample's bad rate."""
    intercept = Logit(Design.of_columns([], len(index)), sample, index)
    return float(maximise(intercept, intercept.start()).theta[0])


def to_one_level(
    design: Design, coefficients: np.ndarray, sample: Sample, scoring: int
) -> tuple[np.ndarray, np.ndarray]:
    """Replace the cohorts' intercepts by the one that reproduces the pooled bad rate.

    Returns the first `scoring` coefficients, and their derivatives in all the fitted ones.
    """
    jacobian = np.eye(scoring, len(coefficients))
    if scoring == len(coefficients):
        return coefficients, jacobian
    one_level = coefficients * (np.arange(len(coefficients)) < scoring)
    index = design.times(one_level)
    shift = level_shift(index, sample)
    one_level[0] += shift
    fitted, scored = (
        design.project(sample.weights * risk * (1 - risk))
        for risk in (expit(design.times(coefficients)), expit(index + shift))
    )
    fitted[1:scoring] -= scored[1:scoring]
    jacobian[0] = fitted / scored[0]
    return one_level[:scoring], jacobian
