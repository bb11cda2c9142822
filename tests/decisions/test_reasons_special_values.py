"""Reasons label special values as such, and skip a feature that has its best value."""

import pickle
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
import xgboost
from decision_cases import assert_reasons
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from plot_assertions import get_plot_text
from special_value_cases import APPLICANTS, TERMS, compute_risk, create_explainer

from whyso import Explainer
from whyso.decisions.reasons import stability
from whyso.decisions.reasons.references import draw_resample_weights

# XGBoost 1.7 calls functions that pandas 2.1 deprecates.
pytestmark = pytest.mark.filterwarnings("error", "ignore::FutureWarning:xgboost")

ROW_COUNT = 120
ROWS, RISK = APPLICANTS[:ROW_COUNT], compute_risk(APPLICANTS[:ROW_COUNT])
EXPLAINER = create_explainer(ROW_COUNT)
WORDING = {"inquiries": "Too many inquiries"}


def get_reasons(explainer, rows, cutoff=0, adverse="high", **options):
    return explainer.reasons(rows, adverse, cutoff, resamples=0, **options).to_frame()


def compute_contributions(rows=TERMS[:ROW_COUNT], weights=None):
    """Return the contributions, with 0 where a row of `ROWS` has the best ordinary value."""
    contributions = TERMS[:ROW_COUNT] - np.average(rows, axis=0, weights=weights)
    is_best = {"inquiries": ROWS.inquiries == 0, "months": ROWS.months == ROWS.months.max()}
    return contributions.mask(
        pd.DataFrame(is_best).reindex(columns=ROWS.columns, fill_value=False), 0
    )


@pytest.mark.parametrize(
    ("wording", "expected"),
    [
        (None, "dti: no bureau file"),
        ("Too much debt", "dti: no bureau file"),
        ({"other": "Other", "low": "Low"}, "dti: no bureau file"),
        ({"special": "By state"}, "By state"),
        ({"special": "By state", "no bureau file": "By label"}, "By label"),
        ({"no bureau file": "By label", -999: "By code"}, "By code"),
    ],
)
def test_special_value_has_a_separate_state_and_text(wording, expected):
    frame = get_reasons(EXPLAINER, ROWS, wording=wording and {"dti": wording})
    frame = frame[frame.feature == "dti"]
    assert_array_equal(frame.state, np.where(frame.value == -999, "special", "high"))
    assert set(frame.text[frame.value == -999]) == {expected}


def test_sentinel_absent_from_the_reference_is_special_in_any_batch():
    explainer = Explainer(compute_risk, ROWS[ROWS.dti != -999])
    rows = pd.concat([ROWS[:1].assign(dti=value, inquiries=1.0) for value in (-999, 99, 99_999)])
    expected = ["dti: code −999", "dti is high", "dti: code 99999"]
    assert get_reasons(explainer, rows, top=1).text.tolist() == expected
    assert [get_reasons(explainer, rows[k : k + 1]).text[0] for k in range(3)] == expected


@pytest.mark.parametrize("against", ["all", "near_cutoff"])
@pytest.mark.parametrize("top", [1, 4])
def test_best_value_is_skipped_and_contributions_sum_to_the_total(against, top):
    reference = np.arange(ROW_COUNT) if against == "all" else np.flatnonzero(RISK < 1)
    result = EXPLAINER.reasons(ROWS, "high", 1, against, top, near=1, resamples=0)
    assert_reasons(result, compute_contributions(TERMS.iloc[reference])[RISK >= 1], top)
    frame = pd.read_parquet(BytesIO(result.to_frame().to_parquet()))
    assert_allclose(frame.total_contribution, RISK[frame.position] - RISK[reference].mean())
    listed = frame.groupby("position").contribution.transform("sum")
    parts = listed + frame.skipped_contribution + frame.other_contribution
    assert_allclose(parts, frame.total_contribution)
    is_skipping = frame.skipped == "inquiries"
    assert is_skipping.any() and set(frame.skipped) == {"", "inquiries"}
    assert (ROWS.inquiries[frame.position[is_skipping]] == 0).all()
    assert_allclose(frame.skipped_contribution, is_skipping * -TERMS.inquiries[reference].mean())


def test_skipped_feature_takes_no_rank_in_stability(monkeypatch):
    monkeypatch.setattr(stability, "GAME_COUNT", len(ROWS))  # so an additive model's is exact
    table = ROWS.assign(**{f"extra{k}": np.roll(ROWS.income, k) for k in (1, 2)})

    def compute_extra(rows):
        return (rows[["extra1", "extra2"]] - 50) / 20

    explainer = Explainer(lambda x: compute_risk(x) + compute_extra(x).sum(axis=1), table)
    rows = table[table.inquiries == 0]
    frame = explainer.reasons(rows, "high", 1, resamples=3).to_frame()
    expected = np.zeros(len(frame))
    for index in range(3):
        weights, extra = draw_resample_weights(explainer._context, index), compute_extra(table)
        values = compute_contributions(weights=weights).join(extra - weights @ extra.to_numpy())
        is_top = (values.rank(axis=1, ascending=False) <= 4) & (values > 0)
        expected += is_top.stack().loc[list(zip(frame.row, frame.feature, strict=True))].to_numpy()
    assert (frame["rank"] == 4).any()
    assert_allclose(frame.stability, expected / 3)


@pytest.mark.parametrize("unknown", [np.nan, -999])
@pytest.mark.parametrize("constraints", [{"inquiries": 1}, None])
@pytest.mark.parametrize("class_count", [2, 3])
def test_booster_never_labels_zero_inquiries_low_or_high(unknown, constraints, class_count):
    rng = np.random.default_rng(0)
    table = APPLICANTS.fillna({"inquiries": unknown})
    target = (compute_risk(APPLICANTS) + rng.logistic(size=len(table)) > 0).astype(int)
    target[(target == 0) & (table.income > 55)] = 2 * (class_count - 2)
    model = xgboost.XGBClassifier(n_estimators=20, max_depth=3, n_jobs=1)
    model.set_params(monotone_constraints=constraints).fit(table, target)
    explainer = Explainer(model, table, threads=1)
    frame = get_reasons(explainer, table, 0.4, 1, wording=WORDING)
    assert_array_equal(
        frame.position.unique(), np.flatnonzero(model.predict_proba(table)[:, 1] >= 0.4)
    )
    cited = frame[frame.feature == "inquiries"]
    zeros = cited[cited.value == 0]
    assert not zeros.state.isin(["low", "high"]).any() and not zeros.text.str.contains("Too").any()
    assert set(cited.text[cited.value >= 3]) == {"Too many inquiries"}
    parts = [get_reasons(explainer, table[k::2], 0.4, 1, wording=WORDING) for k in (0, 1)]
    joined = pd.concat(parts).sort_values(["row", "rank"], ignore_index=True)
    assert_frame_equal(joined.drop(columns="position"), frame.drop(columns="position"))


def create_table(values):
    """Return each of `values` in column `x`, with both a good and a bad value in column `z`."""
    return pd.DataFrame({"x": list(values) * 2, "z": np.repeat([0.0, 1.0], len(values))})


@pytest.mark.parametrize(
    ("values", "compute_term", "best"),
    [
        (range(-20, 21), lambda x: (x / 20) ** 2, [0]),
        (range(200), lambda x: (x - 33).clip(0) / 100, range(34)),
        (range(6), lambda x: x.map({0: 0.01, 1: 0, 2: 0.3, 3: 0.6, 4: 1, 5: 1}), [0, 1]),
        (["none", "one", "many"], lambda x: x.map({"none": 0, "one": 0.5, "many": 1}), ["none"]),
        (pd.date_range("2020-01-01", periods=9), lambda x: -x.dt.day / 9, ["2020-01-09"]),
    ],
    ids=["u-shape", "plateau", "noisy end", "levels", "dates"],
)
@pytest.mark.parametrize(("adverse", "sign"), [("high", 1), ("low", -1)])
def test_exactly_the_best_values_are_skipped(values, compute_term, best, adverse, sign):
    table = create_table([*values, *[None] * len(values)])
    explainer = Explainer(lambda t: sign * (compute_term(t.x).fillna(-4) + t.z), table)
    rows = table[table.x.notna() & (table.z == 1)]
    frame = get_reasons(explainer, rows, -sign, adverse).drop_duplicates("position")
    is_best = rows.x.isin(pd.Series(best, dtype=rows.x.dtype))
    assert_array_equal(frame.feature, np.where(is_best, "z", "x"))
    assert_array_equal(frame.skipped, np.where(is_best, "x", ""))


def test_group_is_skipped_only_if_every_column_has_its_best_value():
    rows = pd.DataFrame({"inquiries": [0, 0, 0, 2], "months": [79, -7, 20, 79]}, dtype=float)
    reference = pd.concat([ROWS, ROWS.assign(inquiries=np.nan)])
    explainer = Explainer(compute_risk, reference, groups={"bureau": ["inquiries", "months"]})
    frame = get_reasons(explainer, rows.assign(income=45.0, dti=30.0), -1, top=1)
    assert frame.skipped.tolist() == ["bureau", "bureau", "", ""]
    assert (frame.feature == "bureau").tolist() == [False, False, True, True]


def test_group_without_an_ordinary_value_is_special():
    explainer = create_explainer(ROW_COUNT, groups={"bureau": ["dti", "months"]})
    frame = get_reasons(explainer, ROWS[:1].assign(months=np.nan), -9, wording={"bureau": "Debt"})
    assert (frame.state[0], frame.text[0]) == ("special", "bureau has a special value")


@pytest.mark.parametrize("unknown", [[], [None] * 5])
def test_best_value_on_average_stays_a_reason_if_an_interaction_makes_it_adverse(unknown):
    table = pd.DataFrame({"x": [*range(5), *unknown] * 8}, dtype=float)
    table["z"] = 1.0 * (table.index >= len(table) * 7 / 8)
    explainer = Explainer(lambda t: (t.x * (1 - 5 * t.z) + 16 * t.z).fillna(-1), table)
    frame = get_reasons(explainer, {"x": 0, "z": 1}, wording={"x": "Too many"}).set_index("feature")
    assert (frame.text["x"], frame.state["x"]) == ("x is unfavourable", "other")


def test_skipped_feature_is_cited_if_no_other_is_adverse():
    table = pd.DataFrame({"inquiries": [0, 1, 2, None, None]})
    explainer = Explainer(lambda t: t.inquiries.fillna(-5), table)
    frame = get_reasons(explainer, table, -1, wording=WORDING)
    cause = "inquiries has a value, and rows without one score better"
    assert frame.text.tolist() == [cause, "Too many inquiries", "Too many inquiries"]
    assert frame.state[0] == "other" and not frame.skipped_contribution.any()


def test_flat_mean_curve_takes_the_direction_from_the_row_curve():
    debt = np.exp(np.linspace(-4, 4, 200))
    explainer = Explainer(lambda t: t.z * np.log(t.debt), pd.DataFrame({"debt": debt, "z": 0.0}))
    assert debt.mean() > 3
    assert "debt is high" in get_reasons(explainer, {"debt": 3.0, "z": 1.0}).text.tolist()


def test_repr_and_plot_name_a_skipped_feature():
    result = EXPLAINER.reasons(ROWS[(ROWS.inquiries == 0) & (RISK > 1)][:1], "high", 1, resamples=0)
    assert "already at the best value: inquiries" in repr(result)
    assert "inquiries" in get_plot_text(result.plot())


def test_result_pickled_without_the_totals_loads():
    result = EXPLAINER.reasons(ROWS, "high", 1, resamples=0)
    for name in "total_contribution", "skipped_contribution", "skipped_features":
        del vars(result)[name]
    loaded = pickle.loads(pickle.dumps(result))
    assert loaded.to_frame().columns[-1] == "position" and "Reasons for" in repr(loaded)
