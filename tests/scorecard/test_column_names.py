"""A column with a role is the same column under the lender's name, respelled, or the model's."""

import duckdb
import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from planted import mortgages
from scipy.stats import mannwhitneyu

import loanscore
from loanscore.scorecard.loans import WEIGHT
from loanscore.scorecard.validation import later_table_loans, validate
from loanscore.scorecard.watch.from_table import table_entries
from loanscore.scorecard.watch.history import History
from loanscore.scorecard.watch.table_parts import deal_table
from loanscore.workspace import Workspace

THEIRS = {"ref": "Acct No", "began": "Funded On", "share": "Pool Wt", "is_bad": "Went Bad"}
SPELLINGS = {
    "the lender's": THEIRS,
    "in capitals": {ours: theirs.upper() for ours, theirs in THEIRS.items()},
    "with underscores": {ours: theirs.replace(" ", "_") for ours, theirs in THEIRS.items()},
    "the model's": {ours: ours for ours in THEIRS},
    "the model's in capitals": {ours: ours.upper() for ours in THEIRS},
}
ROLES = {"id": "ref", "date": "began", "weight": "share", "target": "is_bad"}
spellings = pytest.mark.parametrize("names", SPELLINGS.values(), ids=SPELLINGS)


def book(seed, first_day):
    """Ids that look like numbers, and a spreadsheet's day numbers: both need their role."""
    number = pl.int_range(3000)
    return mortgages(3000, seed).select(
        "fico",
        "ltv_pct",
        "is_bad",
        ref=pl.format("{}.{}0", number, pl.lit(seed)),
        began=first_day + number % 80,
        share=1.0 + number % 7,
    )


def saved(loans, names, folder):
    loans.rename(names, strict=False).write_csv(path := folder / "loans.csv")
    return path


def auc_of(card, loans):
    goods, bads = (card.predict(loans.filter(is_bad=outcome)) for outcome in (0, 1))
    return mannwhitneyu(bads, goods).statistic / len(bads) / len(goods)


def settings_naming(names, roles=ROLES):
    columns = {theirs: ours for ours, theirs in THEIRS.items() if ours in roles.values()}
    return {"table": {"columns": columns} | {role: names[ours] for role, ours in roles.items()}}


@pytest.fixture(scope="module")
def later():
    return book(2, 43831)  # 1 January 2020


@pytest.fixture(scope="module", params=["the lender's", "with underscores", "the model's"])
def card(request, tmp_path_factory):
    path = saved(book(1, 42370), THEIRS, tmp_path_factory.mktemp("book"))
    return loanscore.build_scorecard(path, settings=settings_naming(SPELLINGS[request.param]))


@spellings
def test_scores_come_back_under_the_id(card, later, names, tmp_path):
    scores = card.score(saved(later, names, tmp_path))
    assert scores[names["ref"]].to_list() == later["ref"].to_list()


@spellings
def test_later_loans_are_weighted(card, later, names, tmp_path):
    auc = auc_of(card, later[np.repeat(range(len(later)), later["share"].cast(int))])
    assert loanscore.evaluate(card, saved(later, names, tmp_path)).auc == pytest.approx(auc)


@spellings
def test_monitoring_finds_the_dates_outcomes_and_weights(card, later, names, tmp_path):
    path = saved(later, names, tmp_path)
    dealt = deal_table(card, path, loanscore.load_settings(None), tmp_path)
    assert (list(dealt.vintages), dealt.bads) == (["2020Q1"], later["is_bad"].sum())
    assert pl.read_ipc(dealt.vintages["2020Q1"].files[0])[WEIGHT].sum() == later["share"].sum()


def test_a_later_table_may_lack_a_mapped_column_that_is_optional(card, later, tmp_path):
    path = saved(later.drop("ref", "began", "share"), THEIRS, tmp_path)
    assert loanscore.evaluate(card, path).auc == pytest.approx(auc_of(card, later))


@spellings
def test_a_formulas_dot_leaves_out_the_id_and_the_weight(later, names, tmp_path):
    settings = settings_naming(names, {"id": "ref", "weight": "share"})
    path = saved(later.drop("began"), THEIRS | {"is_bad": "is_bad"}, tmp_path)
    terms = sm.add_constant(later["fico", "ltv_pct"].to_numpy())
    expected = sm.GLM(
        later["is_bad"].to_numpy(), terms, sm.families.Binomial(), freq_weights=later["share"]
    ).fit()
    found = loanscore.fit("is_bad ~ .", path, settings=settings).results.params
    assert list(found) == pytest.approx(list(expected.params), rel=1e-5)


def test_a_mapped_target_may_be_named_either_way_in_a_plain_fit(later, tmp_path):
    settings = settings_naming(THEIRS, {"target": "is_bad"})
    found = loanscore.fit("fico", saved(later, THEIRS, tmp_path), settings=settings).results.params
    expected = sm.Logit(later["is_bad"].to_numpy(), sm.add_constant(later["fico"].to_numpy()))
    assert list(found) == pytest.approx(list(expected.fit(disp=0).params), rel=1e-5)


def test_an_input_is_read_as_numbers_when_the_column_of_its_name_is_mapped_away(later, tmp_path):
    card = loanscore.fit("is_bad ~ ltv_pct", later)
    path = tmp_path / "loans.csv"
    later.select(ltv_pct=pl.lit("see note"), current="ltv_pct").write_csv(
        path, separator=";", decimal_comma=True
    )
    mapping = {"table": {"columns": {"current": "ltv_pct", "ltv_pct": "remark"}}}
    assert card.predict(path, mapping) == pytest.approx(card.predict(later), rel=1e-12)


def test_the_sql_returns_the_id_as_the_table_spells_it(card, later):
    loans = later.rename(THEIRS)
    returned = duckdb.from_arrow(loans.to_arrow()).query("loans", card.to_sql()).pl()
    assert sorted(returned["Acct No"]) == sorted(later["ref"])


@pytest.mark.parametrize(("weight", "warnings"), [("Pool Wt", 0), ("Factor", 1)])
def test_grading_without_the_models_weights_is_said(card, later, weight, warnings, tmp_path):
    path, settings = saved(later, THEIRS | {"share": weight}, tmp_path), loanscore.load_settings()
    cautions = validate(card, *later_table_loans(card, path, settings), settings).cautions
    history = History()
    list(table_entries(card, path, Workspace(tmp_path / "workspace"), settings, history))
    for said in (cautions, history.notes):
        assert sum("graded without them" in text for text in said) == warnings
