"""Lineage of other libraries' steps and of `.dt` accessors, against changing each column."""

from copy import deepcopy

import category_encoders as ce
import numpy as np
import pandas as pd
import pytest
from feature_engine import (
    creation,
    datetime,
    discretisation,
    encoding,
    imputation,
    outliers,
    preprocessing,
    selection,
    transformation,
)
from feature_engine.wrappers import SklearnTransformerWrapper
from library_versions import has_version
from lineage_cases import compute_sources, measure_sources
from lookup_cases import assert_command_predictions
from optbinning import BinningProcess
from oracles import enumerate_shapley_values
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.feature_selection import SelectKBest
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import whyso
from whyso.models.adapters.sklearn import library_steps

pytestmark = pytest.mark.filterwarnings("ignore")

ROW_COUNT = 40
rng = np.random.default_rng(0)
NUMBERS = pd.DataFrame(rng.uniform(0.1, 0.9, (ROW_COUNT, 3)), columns=list("abc"))
WITH_NAN = NUMBERS.mask(rng.random(NUMBERS.shape) < [0.3, 0, 0.3])
MIXED = NUMBERS[["a"]].assign(
    p=rng.choice(["u", "v", "w w"], ROW_COUNT), b=NUMBERS.b, q=rng.choice(["no", "yes"], ROW_COUNT)
)
DAYS = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 40_000, 2 * ROW_COUNT), "h")
DATES = NUMBERS[["a"]].assign(opened=DAYS[:ROW_COUNT], closed=DAYS[ROW_COUNT:])


def list_recent_steps():
    if not has_version("feature_engine", "1.9.4"):
        return []
    from feature_engine import scaling, text

    return [
        (scaling.MeanNormalizationScaler(), NUMBERS),
        (datetime.DatetimeOrdinal(), DATES),
        (text.TextFeatures(["q", "p"], ["char_count", "avg_word_length"]), MIXED),
    ]


TARGET = (NUMBERS.a + NUMBERS.b + rng.normal(0, 0.2, ROW_COUNT) > 1).astype(int)
TREE_OPTIONS = {"regression": False, "scoring": "accuracy", "param_grid": {"max_depth": [2]}}
ENCODERS = (*library_steps.SUPERVISED_ENCODERS, *library_steps.EXPANDING_ENCODERS)


def extract_date_parts(frame):
    opened = frame.opened.dt
    return frame[["a"]].assign(
        year=opened.year,
        is_weekend=opened.weekday >= 5,
        week=frame["closed"].dt.isocalendar().week,
        month=frame.closed.dt.tz_localize("UTC").dt.floor("D").dt.month_name(),
        age=(pd.Timestamp("2030") - frame.opened).dt.days,
    )


COLUMNWISE = [
    (imputation.MeanMedianImputer(), WITH_NAN),
    (imputation.ArbitraryNumberImputer(), WITH_NAN),
    (imputation.EndTailImputer(), WITH_NAN.to_numpy()),
    (imputation.AddMissingIndicator(), WITH_NAN),
    (imputation.CategoricalImputer(), MIXED),
    (encoding.CountFrequencyEncoder(), MIXED),
    (encoding.DecisionTreeEncoder(**TREE_OPTIONS), MIXED),
    (encoding.MeanEncoder(), MIXED),
    (encoding.OneHotEncoder(drop_last_binary=True), MIXED),
    (encoding.OrdinalEncoder(), MIXED),
    (encoding.RareLabelEncoder(n_categories=1), MIXED),
    (encoding.StringSimilarityEncoder(), MIXED),
    (encoding.WoEEncoder(), MIXED),
    (discretisation.ArbitraryDiscretiser({"b": [0, 0.5, 1]}), NUMBERS),
    (discretisation.DecisionTreeDiscretiser(**TREE_OPTIONS), NUMBERS),
    (discretisation.EqualFrequencyDiscretiser(), NUMBERS),
    (discretisation.EqualWidthDiscretiser(return_boundaries=True), NUMBERS),
    (discretisation.GeometricWidthDiscretiser(), NUMBERS * 100),
    (outliers.ArbitraryOutlierCapper({"a": 0.5}), NUMBERS),
    (outliers.Winsorizer("quantiles", "both", 0.1, add_indicators=True), NUMBERS),
    *(
        (getattr(transformation, name)(), NUMBERS)
        for name in library_steps.FEATURE_ENGINE_COLUMNWISE
        if name.endswith("Transformer")
        and (hasattr(transformation, name) or has_version("feature_engine", "1.9.4"))
    ),
    (creation.CyclicalFeatures(["c", "a"], drop_original=True), NUMBERS),
    (datetime.DatetimeFeatures(features_to_extract=["year", "month", "hour"]), DATES),
    *list_recent_steps(),
    (selection.DropFeatures(["p"]), MIXED),
    (selection.DropCorrelatedFeatures(), NUMBERS.assign(a=NUMBERS.b)),
    (preprocessing.MatchCategories(), MIXED),
    (preprocessing.MatchVariables(verbose=False), MIXED),
    (SklearnTransformerWrapper(pre.StandardScaler(), ["c", "a"]), NUMBERS),
    (SklearnTransformerWrapper(pre.OneHotEncoder(sparse_output=False), ["q", "p"]), MIXED),
    (SklearnTransformerWrapper(SelectKBest(k=1), ["c", "a"]), NUMBERS),
    *((getattr(ce, name)(), MIXED) for name in ENCODERS if name != "QuantileEncoder"),
    (ce.QuantileEncoder(quantile=0.45), MIXED.assign(p=MIXED.p + TARGET.astype(str)).iloc[:, :3]),
    (ce.CountEncoder(), MIXED),
    (ce.OrdinalEncoder(return_df=False), MIXED),
    (ce.OneHotEncoder(use_cat_names=True, handle_unknown="indicator", drop_invariant=True), MIXED),
    (ce.BinaryEncoder(cols=[1], return_df=False), np.c_[NUMBERS.a, rng.integers(0, 4, ROW_COUNT)]),
    (ce.HashingEncoder(cols=["p"], n_components=2, max_process=1), MIXED),
    (ce.SummaryEncoder(quantiles=(0.4, 0.6)), MIXED.assign(q=TARGET.astype(str)).drop(columns="p")),
    (
        BinningProcess(
            list("abc"),
            selection_criteria={"iv": {"strategy": "highest", "top": 2}},
            max_n_prebins=5,
        ),
        NUMBERS,
    ),
    (BinningProcess(list("cab"), max_n_prebins=5), NUMBERS),
    (BinningProcess(list("abc"), max_n_prebins=5), NUMBERS.to_numpy()),
    (make_column_transformer((ce.OneHotEncoder(), ["q"]), (encoding.WoEEncoder(), ["p"])), MIXED),
    (pre.FunctionTransformer(extract_date_parts), DATES),
]


class ScaledByFirst(encoding.MeanEncoder):
    def transform(self, X):
        X = super().transform(X)
        return X.assign(p=X.p * X.a)


def subtract_dates(frame):
    return frame.assign(a=(frame.closed - frame.opened).dt.total_seconds())


def localize_by_another_column(frame):
    return frame.assign(a=frame.opened.dt.floor("D", frame.a > 0.5).dt.day + frame.a)


MIXING = [
    (creation.MathFeatures(["a", "c"], ["sum", "max"]), NUMBERS),
    (creation.MathFeatures(["a", "c"], "sum", ["b"]), NUMBERS),
    (creation.RelativeFeatures(["a", "b"], ["c"], ["div"]), NUMBERS),
    (creation.CyclicalFeatures(), NUMBERS.rename(columns={"b": "a_sin"})),
    (datetime.DatetimeSubtraction(["closed"], ["opened"]), DATES),
    (imputation.RandomSampleImputer(random_state=["b"], seed="observation"), WITH_NAN * 99),
    (SklearnTransformerWrapper(KNNImputer(), ["a", "b"]), WITH_NAN),
    (SklearnTransformerWrapper(pre.PolynomialFeatures(), ["c", "a"]), NUMBERS),
    (ce.HashingEncoder(n_components=2, max_process=1), MIXED),
    (ScaledByFirst(), MIXED),
    (pre.FunctionTransformer(subtract_dates), DATES),
    (pre.FunctionTransformer(localize_by_another_column), DATES),
]
if has_version("feature_engine", "1.8.1"):
    MIXING.append((creation.DecisionTreeFeatures(["a", "b"], [2], **TREE_OPTIONS), NUMBERS))
if has_version("category_encoders", "2.13"):
    MIXING.append((ce.TargetEncoder(composite_cols=[("p", "q")]), MIXED))


def get_case_name(value):
    return type(value).__name__


def compare_sources(step, X):
    """Return the computed and the measured sources of each output, and the causes of mixing."""
    pipeline = make_pipeline(deepcopy(step), pre.FunctionTransformer(), DummyRegressor())
    pipeline.fit(X.copy(), TARGET)
    computed, causes = compute_sources(pipeline, X)
    return computed, measure_sources(pipeline, X), causes


def has_intercept(step):
    """Return whether the first output is a constant, as in older releases' contrast encoders."""
    is_contrast = isinstance(step, ce.base_contrast_encoder.BaseContrastEncoder)
    return is_contrast and "intercept" in deepcopy(step).fit_transform(MIXED)


@pytest.mark.parametrize(("step", "X"), COLUMNWISE, ids=get_case_name)
def test_columnwise_step_has_one_source_for_each_output(step, X):
    computed, measured, causes = compare_sources(step, X)
    assert not causes
    assert all(len(sources) == 1 for sources in computed[has_intercept(step) :])
    assert any(measured)
    assert all(m <= c for m, c in zip(measured, computed, strict=True))  # an output may be constant


@pytest.mark.parametrize(("step", "X"), MIXING, ids=get_case_name)
def test_mixing_step_lists_every_source(step, X):
    computed, measured, causes = compare_sources(step, X)
    assert causes
    assert all(m <= c for m, c in zip(measured, computed, strict=True))


@pytest.mark.parametrize(
    "steps",
    [
        [BinningProcess(list(MIXED), max_n_prebins=5)],
        [outliers.Winsorizer(), encoding.WoEEncoder(variables=["p"]), ce.OneHotEncoder()],
    ],
)
def test_pipeline_is_exact(steps):
    model = make_pipeline(*steps, LogisticRegression()).fit(MIXED, TARGET)
    result = whyso.Explainer(model, MIXED[:30]).shap(MIXED[30:33])
    expected = enumerate_shapley_values(model.decision_function, MIXED[30:33], MIXED[:30])
    assert (result.route, result.exact) == ("linear", True)
    np.testing.assert_allclose(result.values, expected, atol=1e-12)


@pytest.mark.parametrize(
    "step", [ce.TargetEncoder(), encoding.MeanEncoder(), BinningProcess(["code"], max_n_prebins=5)]
)
def test_digits_in_a_file_are_read_as_the_text_labels_of_training(step, tmp_path):
    X = pd.DataFrame({"code": np.where(NUMBERS.a > 0.5, "10", "20")})
    model = make_pipeline(step, LogisticRegression()).fit(X, TARGET)
    assert_command_predictions(model, X, model.decision_function(X), tmp_path)
