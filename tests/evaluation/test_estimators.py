import pickle
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import whyso
from whyso.evaluation import estimators
from whyso.evaluation.pipeline_steps import MISSING_LEVEL

FACTORIES = {
    "linear": estimators.create_linear_pipeline,
    "forest": estimators.create_forest_pipeline,
    "boosting": estimators.create_boosting_pipeline,
}
ROUTES = {"linear": "linear", "forest": "trees", "boosting": "trees"}
ROW_COUNT = 400


def create_mixed_table():
    rng = np.random.default_rng(0)
    days = pd.to_timedelta(rng.integers(0, 3000, ROW_COUNT), "D")
    frame = pd.DataFrame(
        {
            "amount": rng.normal(size=ROW_COUNT),
            "count": pd.array(rng.integers(0, 9, ROW_COUNT), "Int64"),
            "maybe": pd.array(rng.random(ROW_COUNT) < 0.5, "boolean"),
            "answer": pd.Series(rng.random(ROW_COUNT) < 0.5, dtype=object),
            "town": rng.choice(list("abc"), ROW_COUNT),
            "grade": pd.Categorical(rng.choice([1, 2, 3], ROW_COUNT)),
            "mixed": pd.Series([1, "one"] * (ROW_COUNT // 2)),
            "id": [f"id{row}" for row in range(ROW_COUNT)],
            "day": pd.Timestamp("2010-01-01") + days,
            "moment": pd.Timestamp("2010-01-01", tz="Asia/Tokyo") + days[::-1],
            "born": [date(1950 + row % 40, 1, 1) for row in range(ROW_COUNT)],
            "wait": pd.to_timedelta(rng.integers(0, 9, ROW_COUNT), "h"),
            "price": [Decimal(row % 7) for row in range(ROW_COUNT)],
        }
    )
    signal = frame["amount"] + (frame["town"] == "a") + days.days.to_numpy() / 1000
    frame = frame.mask(rng.random(frame.shape) < 0.03)
    frame.loc[3, "amount"] = np.inf
    return frame.assign(flag=rng.random(ROW_COUNT) < 0.5, same=1, empty=np.nan, void=None), signal


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("class_count", [0, 2, 3])
@pytest.mark.parametrize("name", ROUTES)
def test_pipeline_fits_any_dtype_and_is_not_a_black_box(name, class_count):
    frame, signal = create_mixed_table()
    target = pd.qcut(signal, class_count, labels=False) if class_count else signal
    model = FACTORIES[name](frame, bool(class_count), 0)
    model.set_params(**{"forest": {"model__n_estimators": 20}}.get(name, {}))
    model.set_params(**{"boosting": {"model__max_iter": 20}}.get(name, {}))
    model = pickle.loads(pickle.dumps(model.fit(frame[:300], target[:300])))
    unseen = frame[300:].assign(town=frame["town"].replace("b", "new"))
    assert model.score(unseen, target[300:]) > {0: 0.5, 2: 0.7, 3: 0.5}[class_count]
    values = whyso.Explainer(model, frame[:300], threads=1).shap(unseen[:3])
    assert (values.route, values.note) == (ROUTES[name], None)


@pytest.mark.parametrize("name", ROUTES)
def test_seed_makes_the_fit_deterministic_with_integer_column_names(name):
    frame = pd.DataFrame({7: np.arange(30.0), 0: list("ab") * 15})
    first, second = (
        FACTORIES[name](frame, False, 3).fit(frame, frame[7]).predict(frame) for _ in range(2)
    )
    np.testing.assert_array_equal(first, second)
    assert np.corrcoef(first, frame[7])[0, 1] > 0.95


def test_dates_and_durations_convert_to_days():
    noon = pd.Timestamp("1970-01-03 12:00")
    frame = pd.DataFrame(
        {
            "plain": [noon, None],
            "zoned": [noon.tz_localize("UTC").tz_convert("Asia/Tokyo"), None],
            "date": [date(1970, 1, 3), None],
            "wait": [pd.Timedelta(hours=36), None],
            "objects": pd.Series([pd.Timedelta(hours=36), None], dtype=object),
        }
    )
    expected = np.array([[2.5, 2.5, 2, 1.5, 1.5], [np.nan] * 5])
    np.testing.assert_array_equal(estimators.as_days(frame), expected)
    np.testing.assert_array_equal(estimators.as_days(frame[1:]), expected[1:])
    never = pd.DataFrame({"date": [date(9999, 12, 31)]})
    assert estimators.as_days(never).item() == (date.max - date(1970, 1, 1)).days


def test_level_text_does_not_depend_on_missing_values_in_the_batch():
    frame = pd.DataFrame({"grade": pd.Categorical([1, None]), "any": [True, None]})
    before = frame.copy()
    for columns in ["grade"], ["any"], ["grade", "any"]:
        both, single_row = (estimators.as_text(rows[columns]) for rows in (frame, frame[:1]))
        assert both.tolist() == [*single_row.tolist(), [MISSING_LEVEL] * len(columns)]
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pd.Series(["a", "b", None]), True),
        (pd.Series([True, False]), True),
        (pd.Series([0.0, 1.0, np.nan]), True),
        (pd.Series([1, 2, 3] * 9), True),
        (pd.Series(range(40), dtype="category"), True),
        (pd.Series([0.5, 1.5] * 9), False),
        (pd.Series([*range(11)] * 9), False),
        (pd.Series([120, 250, 310, 480]), False),
        (pd.Series([0.1, 2, 3.7], dtype=object), False),
    ],
)
def test_has_classes_distinguishes_labels_from_continuous_targets(values, expected):
    assert estimators.has_classes(values) is expected
