import pickle
from io import BytesIO
from itertools import combinations, product

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from decision_cases import OUTCOME, RISK, SCORECARD, TABLE
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from plot_assertions import assert_valid_layout, get_plot_text
from records import MARKUP_NAMES, create_mixed_frame
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from whyso import Explainer

# XGBoost 1.7 calls functions that pandas 2.1 deprecates.
pytestmark = pytest.mark.filterwarnings("error", "ignore::FutureWarning:xgboost")

RNG = np.random.default_rng(0)
GRID = pd.DataFrame(
    {
        "age": RNG.integers(20, 60, 400),
        "cards": RNG.integers(0, 5, 400),
        "pay": RNG.choice([1.5, 2.5, 4.0, 9.0], 400),
        "home": pd.Categorical(RNG.choice(["own", "rent", "none"], 400)),
        "years": RNG.integers(0, 6, 400),
    }
)
BAD = GRID.cards * (GRID.home != "own") - GRID.pay * GRID.years / 8 - GRID.age / 20
BAD = (BAD + RNG.normal(size=400) > -2.5).astype(int)
CONSTRAINTS = {"cards": "down", "pay": (2, 5), "home": ["own", "rent"], "years": ("up", (None, 4))}
ENCODE = make_column_transformer((OneHotEncoder(), ["home"]), remainder="passthrough")
MODELS = {
    "booster": xgboost.XGBClassifier(
        n_estimators=15, enable_categorical=True, tree_method="hist", n_jobs=1
    ),
    "forest": make_pipeline(ENCODE, RandomForestClassifier(5, random_state=0)),
    "logistic": make_pipeline(ENCODE, LogisticRegression(max_iter=500)),
}


def enumerate_minimal_plans(model, row, cutoff, max_changes):
    """Return every allowed set of changes that crosses the cutoff and has no subset that does."""
    original = row.iloc[0]
    allowed = {
        "cards": range(original.cards),
        "pay": {2.5, 4.0} - {original.pay},
        "home": {"own", "rent"} - {original.home},
        "years": range(original.years + 1, 5),
    }
    plans = [
        frozenset(zip(names, values, strict=True))
        for size in range(1, max_changes + 1)
        for names in combinations(allowed, size)
        for values in product(*(allowed[name] for name in names))
    ]
    rows = pd.DataFrame([original.to_dict() | dict(plan) for plan in plans]).astype(GRID.dtypes)
    risks = model.predict_proba(rows)[:, 1]
    crossing = {plan for plan, risk in zip(plans, risks, strict=True) if risk < cutoff}
    return {plan for plan in crossing if not any(other < plan for other in crossing)}


def compute_distance(row, plan):
    total = 0.0
    for name, new in plan:
        old, column = row[name].iloc[0], GRID[name]
        if name == "home":
            total += 1.1 - (column == new).mean() / 2
        else:
            ranks = [(column < v).mean() + (column == v).mean() / 2 for v in (old, new)]
            total += 0.1 + (abs(ranks[1] - ranks[0]) + abs(new - old) / np.ptp(column)) / 2
    return total


def get_plans(result, rows):
    """Return each row index's suggestions, as sets of (column, new value)."""
    plans = {}
    for row_index, (_, new) in zip(result.positions, result.changed_rows().iterrows(), strict=True):
        plans.setdefault(row_index, []).append(frozenset(new[new != rows.iloc[row_index]].items()))
    return plans


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param].fit(GRID, BAD)


@pytest.mark.parametrize("max_changes", [1, 3])
def test_suggestions_match_the_nearest_by_brute_force(model, max_changes):
    rows = GRID[:10]
    options = {"adverse": 1, "cutoff": 0.3, "changeable": CONSTRAINTS, "max_changes": max_changes}
    result = Explainer(model, GRID, threads=1).recourse(rows, **options)
    assert_array_equal(result.declined, model.predict_proba(rows)[:, 1] >= 0.3)
    assert_allclose(result.new_prediction, model.predict_proba(result.changed_rows())[:, 1], 1e-13)
    assert result.changed_rows().dtypes.equals(GRID.dtypes)
    assert result.exhaustive.all() and result.found.any()
    assert not result.found[~result.declined].any()
    plans_by_row = get_plans(result, rows)
    for row_index in np.flatnonzero(result.declined):
        row, plans = rows[row_index : row_index + 1], plans_by_row.get(row_index, [])
        best, minimal_plans = {}, enumerate_minimal_plans(model, row, 0.3, max_changes)
        for plan in minimal_plans:
            names = frozenset(dict(plan))
            best[names] = min(best.get(names, np.inf), compute_distance(row, plan))
        assert len({frozenset(dict(plan)) for plan in plans}) == len(plans) == min(len(best), 3)
        assert set(plans) <= minimal_plans
        distances = result.distances[result.positions == row_index]
        assert_allclose(distances, [best[frozenset(dict(plan))] for plan in plans])
        assert not plans or distances[0] == pytest.approx(min(best.values()))


def test_beam_search_returns_minimal_changes():
    rows = TABLE[RISK > 0.95][:3]
    options = {"adverse": "high", "cutoff": 0.01, "changeable": list("bcdef")}
    result = Explainer(lambda x: SCORECARD.predict_proba(x)[:, 0], TABLE).recourse(rows, **options)
    assert not result.exhaustive.any() and result.found.any()
    for row_index, plans in get_plans(result, rows).items():
        for plan in plans:
            new = rows.iloc[row_index].to_dict() | dict(plan)
            assert SCORECARD.predict_proba(pd.DataFrame([new]))[0, 0] < 0.01
            for name, value in plan:
                assert name != "a" and value in TABLE[name].to_numpy()
                old = rows[name].iloc[row_index]
                smaller = TABLE[name][TABLE[name].between(*sorted([old, value]))].drop_duplicates()
                candidates = pd.DataFrame([new | {name: v} for v in smaller if v != value])
                assert (SCORECARD.predict_proba(candidates)[:, 0] >= 0.01).all()


def test_beam_search_finds_interacting_changes():
    explainer = Explainer(lambda x: 1.0 * ((x.b > 1) & (x.d < -1) & (x.e > 0.5)), TABLE)
    row = dict.fromkeys(TABLE, 0.0)
    result = explainer.recourse(row, adverse="low", cutoff=0.5, changeable=list(TABLE))
    nearest = TABLE.b[TABLE.b > 1].min(), TABLE.d[TABLE.d < -1].max(), TABLE.e[TABLE.e > 0.5].min()
    assert tuple(result.to_frame().new_value) == nearest


def test_row_without_a_suggestion_is_reported():
    explainer, rows = Explainer(SCORECARD, TABLE), TABLE[RISK > 0.9][:2]
    options = {"adverse": "bad", "cutoff": 0.5}
    none = explainer.recourse(rows, changeable={"a": "up"}, **options)
    some = explainer.recourse(rows, changeable={"a": "down"}, **options)
    assert none.declined.all() and not none.found.any()
    assert "none found for 2" in repr(none) and "None found" in get_plot_text(none.plot())
    assert_frame_equal(none.to_frame()[:0], some.to_frame()[:0])
    assert "need not mean a lower real risk" in repr(some)
    assert "lower real risk" in get_plot_text(some.plot())
    approved = explainer.recourse(TABLE[RISK < 0.1], changeable="a", **options)
    assert_frame_equal(approved.to_frame(), none.to_frame()[:0])


@pytest.mark.parametrize("has_names", [True, False])
def test_every_declined_row_is_in_the_frame(has_names):
    table = pd.DataFrame({"a": [0, 1, 2, 0], "b": [0, 9, 4, 4]})
    explainer = Explainer(lambda x: np.sum(x, axis=1), table if has_names else table.to_numpy())
    result = explainer.recourse(None, adverse="low", cutoff=4, changeable=["a" if has_names else 0])
    frame = pd.read_parquet(BytesIO(result.to_frame().to_parquet()))
    assert frame[["row", "suggestion", "found"]].values.tolist() == [[0, 0, False], [3, 1, True]]
    assert frame.text[0].startswith("None found")
    assert frame.loc[0, ["feature", "value", "new_value", "new_prediction"]].isna().all()


def test_implausible_value_pairs_are_rejected():
    term = np.resize([36, 60], 400)
    table = GRID.assign(term=term, plan=np.where(term == 36, "short", "long"))
    explainer = Explainer(lambda x: 1.0 * (x.term == 60), table)
    options = {"adverse": "high", "cutoff": 1}
    alone = explainer.recourse(table[1:2], changeable=["term", "cards"], **options)
    assert not alone.found.any() and "hardly ever go together" in alone.to_frame().text[0]
    both = explainer.recourse(table[1:2], changeable=["term", "plan", "cards"], **options)
    assert both.to_frame().text.tolist() == ["term from 60 to 36", "plan from long to short"]
    for plan in "new", None:  # `data` has neither value
        assert explainer.recourse(table[1:2].assign(plan=plan), changeable="term", **options).found


def test_columns_of_every_dtype_can_change():
    table = create_mixed_frame(80)
    table["grade"] = pd.Categorical(
        np.resize(["low", "mid", "top"], 80), ["low", "mid", "top"], True
    )
    row = table.dropna(subset=["date", "text"]).sort_values("date")[:1]
    row = row.assign(nullable=pd.array([None], "Int64"), flag=False, grade="low", text="new")
    late = table.date.dropna().sort_values().iloc[40]
    cases = {
        "nullable": (lambda x: x.nullable.fillna(0) == 2, None, 2),
        "text": (lambda x: x.text.fillna("") == MARKUP_NAMES[1], None, MARKUP_NAMES[1]),
        "flag": (lambda x: x.flag, "up", True),
        "grade": (lambda x: x.grade != "low", ("top", None), "top"),
        "date": (lambda x: x.date >= late, ("up", ("2019-01-01", None)), late),
        "number": (lambda x: x.number > 50, [60, 70.5], 60),
    }
    for name, (is_met, constraint, value) in cases.items():
        explainer = Explainer(lambda x, is_met=is_met: is_met(x).to_numpy(float), table)
        changeable = {name: constraint, "empty": None, "constant": None, "infinite": None}
        result = explainer.recourse(row, adverse="low", cutoff=0, changeable=changeable)
        assert result.changed_rows()[name].tolist() == [value]
        assert pd.read_parquet(BytesIO(result.to_frame().to_parquet())).feature.tolist() == [name]
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
        if name in ("text", "date"):  # the longest labels
            assert_valid_layout(result.plot())


def test_containers_groups_and_batches_give_the_same_changes():
    array, options = TABLE.to_numpy(), {"adverse": "bad", "cutoff": 0.5}
    model = LogisticRegression().fit(array, OUTCOME)
    grouped = Explainer(SCORECARD, TABLE, groups={"ab": ["a", "b"]})
    expected = grouped.recourse(TABLE[:8], changeable=["ab"], **options).to_frame().new_value
    alone = [grouped.recourse(TABLE[k : k + 1], changeable=["a", "b"], **options) for k in range(8)]
    assert_array_equal(pd.concat(result.to_frame() for result in alone).new_value, expected)
    for table in array, sparse.csr_array(array), pl.from_pandas(TABLE):
        result = Explainer(model, table).recourse(table[:8], changeable=[0, 1], **options)
        assert_array_equal(result.to_frame().new_value, expected)
        assert type(result.changed_rows()) is type(table)


def test_rare_level_is_suggested_only_if_listed():
    table = pd.DataFrame({"job": ["clerk"] * 199 + ["astronaut"]})
    explainer = Explainer(lambda x: 1.0 * (x.job == "clerk"), table)
    for constraint, has_suggestion in (None, False), (["astronaut"], True):
        result = explainer.recourse(
            table[:1], adverse="high", cutoff=1, changeable={"job": constraint}
        )
        assert result.found[0] == has_suggestion


def test_values_of_zero_weight_rows_are_not_suggested():
    table = pd.DataFrame({"a": [1, 2, 3, 4]})
    explainer = Explainer(lambda x: x.a, table, weights=[1, 0, 1, 1])
    result = explainer.recourse({"a": 1}, adverse="low", cutoff=1, changeable=["a"])
    assert result.to_frame().text.tolist() == ["a from 1 to 3"]


@pytest.mark.parametrize(
    "changeable",
    [
        [],
        None,
        ["card"],
        {"home": "up"},
        {"home": ["castle"]},
        {"cards": [1.5]},
        {"cards": []},
        {"cards": (3, 1)},
        {"cards": ("a", 3)},
        {"cards": "lower"},
    ],
    ids=str,
)
def test_invalid_changeable_raises(changeable):
    with pytest.raises(ValueError, match=r"`changeable(\[.*\])?`"):
        Explainer(lambda x: x.age, GRID).recourse(
            GRID, adverse="low", cutoff=30, changeable=changeable
        )


def test_plot_fits_long_feature_names():
    names = [f"{name} of a rather long name" for name in [*MARKUP_NAMES, "f"]]
    table = TABLE.set_axis(names, axis=1)
    explainer = Explainer(LogisticRegression().fit(table, OUTCOME), table)
    result = explainer.recourse(
        table[RISK > 0.99][:2], adverse="bad", cutoff=0.01, changeable=names
    )
    assert_valid_layout(result.plot())
    assert "<script>" not in result._repr_html_()


def test_group_may_be_named_by_its_label_and_a_column_overrides_it():
    grouped = Explainer(SCORECARD, TABLE, groups={"ab": ["a", "b"]}, labels={"ab": "Both"})
    expected, actual = (
        grouped.recourse(TABLE[:8], adverse="bad", cutoff=0.5, changeable=changeable).to_frame()
        for changeable in ({"a": (-0.1, 0.1), "b": None}, {"a": (-0.1, 0.1), "Both": None})
    )
    assert expected.found.any()
    assert_frame_equal(actual, expected)
