"""Test a whole term at once."""

import numpy as np

from loanscore.measures.calibration import ChiSquare
from loanscore.models.bases import evidence_of
from loanscore.models.fit import TermTest
from loanscore.models.terms import Term


def term_test(
    term: Term,
    place: slice,
    coefficients: np.ndarray,
    covariance: np.ndarray,
    information: np.ndarray,
    degrees: np.ndarray,
) -> TermTest:
    """Wald's statistic on the centred fitted curve, along its r least certain directions.

    r is the term's effective degrees of freedom rounded up, so without a penalty this is the
    ordinary joint test. A weight of evidence is charged for each bin that it was read from.
    """
    effective = float(degrees[place].sum())
    rank = int(np.ceil(effective - 1e-6))
    centred = (
        information[place, place]
        - np.outer(information[place, 0], information[0, place]) / information[0, 0]
    )
    sizes, axes = np.linalg.eigh(centred)
    to_curve = np.sqrt(sizes.clip(min=0))[:, None] * axes.T
    variances, directions = np.linalg.eigh(to_curve @ covariance[place, place] @ to_curve.T)
    leading = np.flatnonzero(variances > 1e-12 * max(variances[-1], 0))[::-1][:rank]
    along = directions[:, leading].T @ to_curve @ coefficients[place]
    rank = len(leading)
    if evidence := evidence_of(term.bases[0]):
        effective = rank = len(set(evidence.woe)) - 1
    test = ChiSquare.of((along**2 / variances[leading]).sum(), max(rank, 1))
    return TermTest(
        term=term.name,
        statistic=test.statistic,
        degrees=rank,
        effective_degrees=effective,
        p_value=test.p_value,
    )


def joint_test(name: str, coefficients: np.ndarray, covariance: np.ndarray) -> TermTest:
    """The ordinary Wald test of several unpenalised coefficients. Aliased ones are passed over."""
    errors = np.sqrt(np.diag(covariance))
    kept = errors > 0
    scores = coefficients[kept] / errors[kept]
    correlation = covariance[np.ix_(kept, kept)] / np.outer(errors[kept], errors[kept])
    test = ChiSquare.of(scores @ np.linalg.pinv(correlation) @ scores, max(len(scores), 1))
    return TermTest(
        term=name,
        statistic=test.statistic,
        degrees=len(scores),
        effective_degrees=len(scores),
        p_value=test.p_value,
    )
