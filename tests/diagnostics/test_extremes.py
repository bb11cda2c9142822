"""The range of predictions and the largest change, against enumeration and closed forms."""

import numpy as np
import pandas as pd
import pytest
from plot_assertions import assert_valid_layout
from proof_cases import (
    GRID,
    LEVELS,
    MODELS,
    NUMBERS,
    create_histogram_model,
    create_table,
    encode,
    enumerate_cells,
    predict_product,
)
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from whyso import Explainer


def assert_encloses(extreme, expected, is_exact):
    low, high = sorted([extreme.value, extreme.bound])
    assert low - 1e-5 <= expected <= high + 1e-5
    assert extreme.is_exact or not is_exact


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    "name", ["xgboost", "lightgbm", "catboost", "forest", "imputed and scaled"]
)
def test_extremes_match_enumeration(name):
    X, y = create_table(2)
    model = MODELS[name][0]().fit(X, y)
    explainer = Explainer(model, X[:12], trust_inputs=True, threads=1)
    cells = enumerate_cells(model.predict)
    levels = {"level": list(LEVELS.categories)}  # the cells have no missing or unseen level
    result = explainer.find_prediction_range(levels)
    for extreme, expected in (result.lowest, cells.min()), (result.highest, cells.max()):
        assert_encloses(extreme, expected, True)
        assert model.predict(extreme.rows) == pytest.approx(extreme.value, abs=1e-5)

    inside = cells[:-1][(GRID >= 1) & (GRID <= 2)]
    highest = explainer.find_prediction_range(levels | {"a": (1, 2)}).highest
    assert_encloses(highest, inside.max(), True)

    for column, axis in ("a", 0), ("level", 3):
        largest = explainer.find_largest_change(column, bounds=levels).largest
        assert_encloses(largest, np.ptp(cells, axis=axis).max(), True)

    largest = explainer.find_largest_change("a", step=0.2, bounds=levels).largest
    assert_encloses(largest, np.abs(np.diff(cells[:-1], axis=0)).max(), True)
    assert 0 < np.diff(largest.rows["a"])[0] <= 0.2 + 1e-9
    assert np.ptp(model.predict(largest.rows)) == pytest.approx(largest.value, abs=1e-5)


def test_a_linear_models_extremes_are_at_the_corners():
    X, y = create_table(0, has_missing=False)
    model = make_pipeline(encode(), LinearRegression()).fit(X, y)
    explainer = Explainer(model, X)
    result = explainer.find_prediction_range(dict.fromkeys(NUMBERS, (-1, 7)))
    scores = predict_product(
        model.predict, dict.fromkeys(NUMBERS, (-1, 7)) | {"level": LEVELS.categories}
    )
    assert_encloses(result.lowest, scores.min(), True)
    assert_encloses(result.highest, scores.max(), True)
    unbounded = explainer.find_prediction_range()
    assert unbounded.highest.bound == np.inf
    assert unbounded.highest.value == pytest.approx(model.predict(X).max())
    change = explainer.find_largest_change("a", step=0.5)
    assert change.largest.value == pytest.approx(model[-1].coef_[4] / 2)
    for each in result, unbounded, change:
        assert_valid_layout(each.plot())


def test_listed_dates_are_read_in_their_time_zone():
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=3, tz="Asia/Tokyo")})
    explainer = Explainer(lambda rows: rows["day"].dt.day, X)
    result = explainer.find_prediction_range({"day": X["day"][1:].tolist()})
    assert (result.lowest.value, result.highest.value) == (2, 3)


def test_calibrated_folds_are_bounded():
    X, y = create_table(2)
    booster = create_histogram_model(HistGradientBoostingClassifier, max_iter=5, min_samples_leaf=3)
    model = CalibratedClassifierCV(booster, cv=2).fit(X, 1 * (y > 3))
    scores = enumerate_cells(model.predict_proba, 1)
    result = Explainer(model, X).find_prediction_range()
    assert_encloses(result.lowest, scores.min(), False)
    assert_encloses(result.highest, scores.max(), False)


def test_a_black_box_has_no_bounds():
    X, _ = create_table(0, has_missing=False)
    explainer = Explainer(lambda rows: rows["a"] * rows["b"], X)
    result = explainer.find_prediction_range()
    assert result.to_frame().to_numpy().tolist() == [[0, -np.inf, False], [16, np.inf, False]]
    assert "black box" in repr(result)
    assert explainer.find_largest_change("a").largest.value == 16


@pytest.mark.parametrize(("feature", "step"), [("level", 1), ("a", 0), ("a", "1")])
def test_an_invalid_step_is_refused(feature, step):
    with pytest.raises(ValueError, match="`step`"):
        Explainer(lambda rows: rows["a"].fillna(0), create_table(0)[0]).find_largest_change(
            feature, step
        )
