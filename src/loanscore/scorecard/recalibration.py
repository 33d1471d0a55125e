"""Move a model's PD level, leaving its ranking as it is."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from loanscore.conf.settings import SettingsSource, load_settings
from loanscore.errors import InputError
from loanscore.models.cohorts import level_shift
from loanscore.models.estimation import require_both_outcomes
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.grading import index_of, later_loans
from loanscore.scorecard.history import Level
from loanscore.scorecard.loans import Loans


def recalibrate(
    card: Scorecard, loans: Any, *, bad_rate: float | None = None, settings: SettingsSource = None
) -> Scorecard:
    """A new model whose mean PD on the labelled `loans` is their own bad rate, or `bad_rate`."""
    return at_level(card, later_loans(card, loans, load_settings(settings)).labelled(), bad_rate)


def at_level(card: Scorecard, loans: Loans, bad_rate: float | None) -> Scorecard:
    sample = loans.sample()
    if bad_rate is None:
        require_both_outcomes(sample)
    elif 0 < bad_rate < 1:
        sample = replace(sample, is_bad=np.full(sample.rows, bad_rate))
    else:
        raise InputError(f"A bad rate lies between 0 and 1, as 0.03 does; {bad_rate:g} does not.")
    shift = level_shift(index_of(card, loans), sample)
    equation = card.equation.with_intercept(card.equation.coefficients[0] + shift)
    # The allowance keeps loans that sat exactly on an edge in the band below it.
    edges = expit(logit(card.band_edges) + shift + 1e-12)
    return card.model_copy(
        update={
            "id": None,
            "fit": card.fit.model_copy(update={"equation": equation}),
            "band_edges": tuple(edges.tolist()),
            "level": Level(
                bad_rate=sample.bad_rate,
                vintages=() if bad_rate else tuple(loans.vintages),
                recalibrated_from=card.id or "an unnamed model",
                shift=card.level.shift + shift,
            ),
        }
    )
