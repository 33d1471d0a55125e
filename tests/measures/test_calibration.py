import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from loanscore.measures import calibration
from loanscore.measures.stability import psi
from loanscore.measures.tally import tally

RISK = [0.1, 0.1, 0.2, 0.4, 0.5, 0.5]
IS_BAD = [0, 1, 0, 0, 1, 1]


def test_bands_are_right_closed_and_sum_pds_and_their_complements():
    low, high = calibration.band_table(tally(IS_BAD, RISK), [0.2])
    assert (low.loans, low.actual_bads, low.actual_goods) == (3, 1, 2)
    assert (low.expected_bads, low.expected_goods) == pytest.approx((0.4, 2.6))
    assert (high.expected_bads, high.actual_bads) == pytest.approx((1.4, 2))
    assert (high.bad_rate_low, high.bad_rate_high) == pytest.approx(
        proportion_confint(2, 3, method="jeffreys")
    )
    assert high.jeffreys_p == pytest.approx(stats.beta.cdf(1.4 / 3, 2.5, 1.5))


def test_tied_scores_stay_in_one_band():
    risk = [0.1] * 70 + [0.2] * 20 + [0.3] * 10
    assert calibration.band_edges(tally([0, 1] * 50, risk)) == [0.1, 0.2]


def test_hosmer_lemeshow_by_hand():
    bands = calibration.band_table(tally(IS_BAD, RISK), [0.2])
    by_hand = 0.6**2 / (0.4 * (1 - 0.4 / 3)) + 0.6**2 / (1.4 * (1 - 1.4 / 3))
    found = calibration.hosmer_lemeshow(bands, in_sample=False)
    assert (found.statistic, found.p_value) == pytest.approx((by_hand, stats.chi2.sf(by_hand, 2)))
    assert calibration.hosmer_lemeshow(bands, in_sample=True) is None


def test_scores_by_their_definitions():
    risk, is_bad, counts = np.array(RISK), np.array(IS_BAD), tally(IS_BAD, RISK)
    assert calibration.brier(counts) == pytest.approx(np.mean((is_bad - risk) ** 2))
    assert calibration.log_loss(counts) == pytest.approx(
        -stats.bernoulli.logpmf(is_bad, risk).mean()
    )
    assert calibration.actual_to_expected(counts).value == pytest.approx(3 / 1.8)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_calibrated_pds_are_rejected_at_the_nominal_rate(is_weighted):
    rng, p_values = np.random.default_rng(3), []
    for _ in range(400):
        risk = rng.uniform(0.05, 0.4, 2000)
        counts = tally(
            rng.random(2000) < risk, risk, rng.choice([10.0, 40.0], 2000) if is_weighted else None
        )
        bands = calibration.band_table(counts, calibration.band_edges(counts))
        tests = (
            calibration.hosmer_lemeshow(bands, in_sample=False),
            calibration.spiegelhalter(counts),
        )
        p_values.append([test.p_value for test in tests])
    assert np.mean(np.array(p_values) < 0.05, axis=0) == pytest.approx([0.05, 0.05], abs=0.03)


def test_the_shared_shock_bound_is_basels():
    # The mortgage risk weight at a PD of 1% and an LGD of 45% is 56.40%.
    stressed = calibration.shared_shock_rate(0.01, 0.15, 0.999)
    assert 12.5 * 0.45 * (stressed - 0.01) == pytest.approx(0.5640, abs=1e-4)


def test_psi_by_hand():
    assert psi([50, 50], [30, 70]) == pytest.approx(-0.2 * np.log(0.6) + 0.2 * np.log(1.4))
