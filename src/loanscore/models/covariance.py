"""The kinds of standard error."""

import numpy as np

from loanscore.errors import InputError
from loanscore.models.likelihood import Logit
from loanscore.models.sample import ErrorKind, Sample
from loanscore.models.solver import inverse


def error_kind(sample: Sample, asked: ErrorKind | None) -> ErrorKind:
    """The kind that was asked for, or the default, provided that it is valid for the sample."""
    if sample.cluster is not None:
        if asked not in (None, "cluster"):
            raise InputError(f"A cluster column gives cluster errors, not {asked} errors.")
        return "cluster"
    if asked == "cluster":
        raise InputError("Cluster errors need a cluster column.")
    if sample.has_sampling_weights:
        if asked not in (None, "sandwich"):
            raise InputError(f"With {sample.weight_kind} weights, {asked} errors would be wrong.")
        return "sandwich"
    return asked or "hessian"


def covariance(
    likelihood: Logit, theta: np.ndarray, bread: np.ndarray, penalty: np.ndarray, kind: ErrorKind
) -> np.ndarray:
    """The coefficients' covariance, given `bread`, the inverse of information plus penalty.

    Under a penalty it is the Bayesian covariance, which allows for the bias of shrinkage.
    """
    if kind in ("hessian", "expected"):  # one and the same for the logit
        return bread
    sample, design = likelihood.sample, likelihood.design
    residuals = likelihood.residuals(theta)
    if sample.cluster is not None:
        clusters, member_of = np.unique(sample.cluster, return_inverse=True)
        if len(clusters) < 2:
            raise InputError("Cluster errors need at least two clusters.")
        sums = design.group_sums(sample.weights * residuals, member_of)
        meat, units = sums.T @ sums, float(len(clusters))
    else:
        # A frequency weight stands for that many rows, so it enters once and not squared.
        power = 2 if sample.has_sampling_weights else 1
        meat, units = design.gram(sample.weights**power * residuals**2), sample.observations
    if kind == "opg":
        return inverse(meat + penalty)
    return bread @ (meat * units / (units - 1) + penalty) @ bread
