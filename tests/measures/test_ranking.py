import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from loanscore.errors import InputError
from loanscore.measures import ranking
from loanscore.measures.tally import tally

LOANS = st.lists(
    st.tuples(st.booleans(), st.integers(2, 9), st.integers(1, 4)), min_size=2, max_size=40
).filter(lambda rows: len({row[0] for row in rows}) == 2)


@settings(derandomize=True, deadline=None, database=None)
@given(LOANS)
def test_weighted_measures_equal_scipys_on_the_repeated_rows(rows):
    is_bad, score, weight = map(np.array, zip(*rows, strict=True))
    goods, bads = (np.repeat(score[side], weight[side]) for side in (~is_bad, is_bad))
    counts = tally(is_bad, score, weight, frequency=True)
    gaps = [np.mean(goods <= cut) - np.mean(bads <= cut) for cut in score]
    assert ranking.ks(counts) == pytest.approx(max(gaps))
    pairs = stats.mannwhitneyu(bads, goods).statistic
    assert ranking.auc(counts) == pytest.approx(pairs / len(bads) / len(goods))


def test_auc_and_its_paired_test_match_proc(case):
    asah = case("asah_auc_delong")
    first, second = (tally(asah.frame["poor"], asah.frame[name]) for name in ("s100b", "wfns"))
    found, expected = ranking.auc_estimate(first), asah.expected
    assert [found.value, found.std_error**2] == asah.near(
        [expected["auc"], expected["auc_variance"]]
    )
    assert [found.low, found.high] == asah.near(expected["ci95"])
    _, gap = ranking.paired(
        first, second, tally(asah.frame["poor"], ranking.joint_score(first, second))
    )
    assert [gap.value / gap.std_error, gap.p_value] == asah.near(
        [expected["paired_z"], expected["paired_p"]]
    )


@pytest.mark.parametrize("score", ["wfns", "s100b"])
def test_ks_with_ties_and_weights_matches_r(case, score):
    asah = case("asah_ks_ties_weights")
    frame, expected = asah.frame, asah.expected[score]
    weighted = tally(frame["poor"], frame[score], frame["w"], frequency=True)
    assert ranking.ks(tally(frame["poor"], frame[score])) == asah.near(expected["ks"])
    assert ranking.ks(weighted) == asah.near(expected["ks_weighted"])
    assert ranking.auc(weighted) == asah.near(expected["auc_weighted"])


def test_a_constant_score_has_no_ks():
    assert ranking.ks(tally([1] * 10 + [0] * 90, [0.3] * 100)) == 0


def test_a_reversed_score_has_no_ks():
    assert ranking.ks(tally([1, 1, 0, 0], [0.1, 0.2, 0.8, 0.9])) == 0


def test_classes_given_as_scores_raise_a_warning():
    with pytest.warns(UserWarning, match="only 0 and 1"):
        assert ranking.ks(tally([1, 1, 0, 0], [1, 0, 0, 0])) == 0.5


def test_a_missing_score_is_refused():
    with pytest.raises(InputError, match="needs a score"):
        tally([0, 1], [0.1, np.nan])


@pytest.mark.parametrize("bads", [30, 300])
def test_the_ks_interval_covers_the_populations_ks(bads):
    rng, true = np.random.default_rng(1), 2 * stats.norm.cdf(0.6) - 1
    is_bad = np.arange(2000) < bads
    found = [ranking.ks_estimate(tally(is_bad, rng.normal(1.2 * is_bad))) for _ in range(200)]
    assert 0.92 <= np.mean([estimate.low <= true <= estimate.high for estimate in found]) <= 0.995


def test_errors_under_sampling_weights_match_the_spread_over_samples():
    rng, is_bad = np.random.default_rng(2), np.arange(1500) < 500
    aucs, gaps = [], []
    for _ in range(120):
        weight, score = rng.choice([1.0, 8.0], 1500), rng.normal(is_bad)
        first, second = (tally(is_bad, s, weight) for s in (score, score + rng.normal(size=1500)))
        aucs.append(ranking.auc_estimate(first))
        gaps.append(
            ranking.paired(
                first, second, tally(is_bad, ranking.joint_score(first, second), weight)
            )[0]
        )
    for found in (aucs, gaps):
        spread = np.std([estimate.value for estimate in found])
        assert np.mean([estimate.std_error for estimate in found]) == pytest.approx(spread, rel=0.2)
