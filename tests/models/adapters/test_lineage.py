"""Lineage against its definition: changing a column changes only the outputs that list it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from library_versions import has_version, requires
from lineage_cases import compute_sources, measure_sources
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest, VarianceThreshold
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

ROW_COUNT = 90
rng = np.random.default_rng(0)
NUMBERS = pd.DataFrame(rng.uniform(1, 5, (ROW_COUNT, 4)), columns=list("abcd"))
WITH_NAN = NUMBERS.mask(rng.random(NUMBERS.shape) < [0.3, 0, 0.3, 0.3])
LEVELS = pd.DataFrame(
    {
        "p": rng.choice(list("uvwxyz"), ROW_COUNT, p=[0.4, 0.3, 0.15, 0.05, 0.05, 0.05]),
        "q": rng.choice(["no", "yes"], ROW_COUNT),
        "r": rng.choice(list("ijk"), ROW_COUNT),
    }
)
TEXT = [" ".join(rng.choice(["red", "green", "blue", "tall"], 3)) for _ in range(ROW_COUNT)]
MIXED = pd.concat([WITH_NAN, LEVELS], axis=1).assign(text=TEXT)
TARGET = np.arange(ROW_COUNT) % 3


def fit_pipeline(steps, X):
    steps = steps if isinstance(steps, list) else [steps]
    steps = [step if isinstance(step, str) else clone(step) for step in steps]
    return make_pipeline(*steps, DummyRegressor()).fit(X.copy(), TARGET)


class QuantileClipper(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.feature_names_in_, self.n_features_in_ = np.array(X.columns), X.shape[1]
        self.medians_, self.caps_ = X.median(), X.quantile(0.9).to_dict()
        return self

    def transform(self, X):
        X = X.fillna(self.medians_) if isinstance(X, pd.DataFrame) else X.T
        for name in X.columns:
            X[name] = X[name].clip(upper=self.caps_[name])
        return X


class CentredRows(StandardScaler):
    def transform(self, X):
        scaled = super().transform(X)
        return scaled - scaled.mean(axis=1, keepdims=True)


def as_categories(frame):
    frame = frame.copy()
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = frame[name].astype("category")
    return frame.drop(columns="text")


def fill_inplace(frame):
    frame.fillna(0, inplace=True)
    frame["a"] *= 2
    return frame


def wrap_function(func, **options):
    return FunctionTransformer(func, **options)


ONE_SOURCE = {
    "standard": (StandardScaler(), WITH_NAN),
    "scalers": ([pre.MinMaxScaler(), pre.MaxAbsScaler(), pre.RobustScaler()], NUMBERS),
    "power": ([pre.PowerTransformer(), pre.QuantileTransformer(n_quantiles=9)], NUMBERS),
    "binarizer": (pre.Binarizer(threshold=3), NUMBERS.to_numpy()),
    "imputer": (SimpleImputer(add_indicator=True), WITH_NAN),
    "text imputer": (SimpleImputer(strategy="most_frequent"), LEVELS),
    "indicator": (MissingIndicator(), WITH_NAN),
    "one-hot": (OneHotEncoder(), LEVELS),
    "drop first": (OneHotEncoder(drop="first"), LEVELS),
    "drop binary": (OneHotEncoder(drop="if_binary", sparse_output=False), LEVELS),
    "infrequent": (OneHotEncoder(min_frequency=10), LEVELS),
    "infrequent, drop": (OneHotEncoder(max_categories=2, drop="if_binary"), LEVELS),
    "ordinal": (pre.OrdinalEncoder(), LEVELS),
    **(
        {"multiclass target": (pre.TargetEncoder(), LEVELS)}
        if has_version("sklearn", "1.4")
        else {}
    ),
    "continuous target": (pre.TargetEncoder(target_type="continuous"), LEVELS),
    "bins": (pre.KBinsDiscretizer([2, 5, 3, 4], strategy="uniform"), NUMBERS),
    "ordinal bins": (pre.KBinsDiscretizer(encode="ordinal", strategy="uniform"), NUMBERS),
    "splines": (pre.SplineTransformer(include_bias=False), NUMBERS),
    "periodic": (pre.SplineTransformer(extrapolation="periodic"), NUMBERS),
    "k best": ([OneHotEncoder(), SelectKBest(k=4)], LEVELS),
    "variance": ([OneHotEncoder(), VarianceThreshold(0.15)], LEVELS),
    "from model": (SelectFromModel(Ridge()), NUMBERS),
    "elimination": (RFE(Ridge(), n_features_to_select=2), NUMBERS),
    "identity": ([wrap_function(None), "passthrough", wrap_function(np.log1p)], NUMBERS),
    "fillna": (wrap_function(lambda d: d.fillna(0)), WITH_NAN),
    "in place": (wrap_function(fill_inplace), WITH_NAN),
    "categories": (wrap_function(as_categories), MIXED),
    "picked": (wrap_function(lambda d: np.log(d[["d", "b"]] + 1).to_numpy()), NUMBERS),
    "assigned": (wrap_function(lambda d: d.assign(e=lambda f: f.a**2, f=d["c"].isna())), WITH_NAN),
    "mapped": (wrap_function(lambda d: d.assign(q=d.q.map({"no": 0, "yes": 1}))), LEVELS),
    "array": (wrap_function(lambda a: np.where(a > 2, 1 / a, 0)[:, ::-1], validate=True), NUMBERS),
    "keywords": (wrap_function(np.clip, kw_args={"a_min": 2, "a_max": 4}), NUMBERS.to_numpy()),
    "custom step": (QuantileClipper(), WITH_NAN),
    "custom step, frames": (QuantileClipper().set_output(transform="pandas"), WITH_NAN),
    "union": (
        FeatureUnion(
            [("all", "passthrough"), ("no", "drop"), ("missing", MissingIndicator())],
            transformer_weights={"all": 2.0},
        ),
        WITH_NAN,
    ),
    "names": (
        ColumnTransformer(
            [
                ("levels", OneHotEncoder(), ["r", "p"]),
                ("none", StandardScaler(), []),
                ("unused", "drop", ["b"]),
                ("numbers", make_pipeline(SimpleImputer(add_indicator=True)), slice("c", "d")),
                ("words", TfidfVectorizer(), "text"),
            ],
            transformer_weights={"levels": 3.0},
        ),
        MIXED,
    ),
    "callables": (
        make_column_transformer(
            (OneHotEncoder(), make_column_selector("^[pq]$")),
            (CountVectorizer(), lambda _: "text"),
            ("drop", ["r"]),
            remainder=SimpleImputer(),
        ),
        MIXED,
    ),
    "positions": (
        make_column_transformer(
            (pre.SplineTransformer(), [-1, 0]),
            (StandardScaler(), np.array([False, True, False, True])),
            remainder="passthrough",
        ),
        NUMBERS.to_numpy(),
    ),
    "stacked frames": (
        [
            make_column_transformer(
                (pre.OrdinalEncoder(), ["r", "q"]),
                (SimpleImputer(), ["d", "a"]),
                verbose_feature_names_out=False,
            ).set_output(transform="pandas"),
            make_column_transformer((OneHotEncoder(), ["q", "r"]), ("passthrough", ["a"])),
        ],
        MIXED,
    ),
    "unknown on one column": (
        make_column_transformer((wrap_function(np.cumsum), ["c"]), (PCA(), ["a"])),
        NUMBERS,
    ),
}


@pytest.mark.parametrize("case", ONE_SOURCE)
def test_a_columnwise_step_lists_exactly_the_column_that_changes_each_output(case):
    steps, X = ONE_SOURCE[case]
    pipeline = fit_pipeline(steps, X)
    computed, causes = compute_sources(pipeline, X)
    assert computed == measure_sources(pipeline, X)
    assert all(len(sources) == 1 for sources in computed)
    assert not causes


@pytest.mark.filterwarnings("ignore:Skipping features without any observed values")
@pytest.mark.parametrize("keep", [False, True])
def test_an_empty_column_that_an_imputer_drops_shifts_later_indices(keep):
    imputer = SimpleImputer(add_indicator=True, keep_empty_features=keep)
    pipeline = fit_pipeline(imputer, WITH_NAN.assign(b=np.nan))
    X = WITH_NAN.assign(b=WITH_NAN["a"].to_numpy()[::-1])
    assert compute_sources(pipeline, X)[0] == measure_sources(pipeline, X)


def compute_ratio_if_large(frame):
    """Column-wise on every row in these tests, but not on all rows."""
    return frame.assign(a=frame.a / frame.b) if frame.a.max() > 100 else frame


def catch_value_access(frame):
    try:
        is_large = frame.a.max() > 100
    except TypeError:
        is_large = False
    return frame.assign(a=frame.b) if is_large else frame


def branch_on_type(frame):
    return frame.assign(a=frame.a + frame.b) if type(frame) is pd.DataFrame else frame


def add_through_view(array):
    first = array[:, 0]
    first += array[:, 1]
    return array


SEVERAL_SOURCES = {
    "PCA": (PCA(2), NUMBERS, "its PCA step mixes"),
    "normalizer": (pre.Normalizer(), NUMBERS, "Normalizer"),
    "neighbours": (KNNImputer(), WITH_NAN, "KNNImputer"),
    "tf-idf": (TfidfTransformer(), NUMBERS, "TfidfTransformer"),
    "subclass": (CentredRows(), NUMBERS, "cannot tell whether its CentredRows step"),
    "row sums": (wrap_function(lambda d: d.div(d.sum(axis=1), axis=0)), NUMBERS, "cannot tell"),
    "fill sideways": (wrap_function(lambda d: d.ffill(axis=1)), WITH_NAN, "cannot tell"),
    "product": (wrap_function(lambda a: a @ np.ones((4, 4))), NUMBERS.to_numpy(), "cannot tell"),
    "broadcast": (wrap_function(lambda a: a / a[:, [0]]), NUMBERS.to_numpy(), "cannot tell"),
    "callable": (
        wrap_function(lambda d: d.mask(d > 3, lambda f: f.T[::-1].T.values)),
        WITH_NAN,
        "cannot",
    ),
    "types": (wrap_function(branch_on_type), NUMBERS, "branch_on_type"),
    "view": (wrap_function(add_through_view), NUMBERS.to_numpy(), "add_through_view"),
    "shared memory": (
        make_union("passthrough", pre.Normalizer(copy=False)),
        NUMBERS.to_numpy(),
        "Normalizer",
    ),
}


@pytest.mark.parametrize("case", SEVERAL_SOURCES)
def test_a_mixing_step_lists_every_column_that_changes_an_output_and_is_named(case):
    steps, X, message = SEVERAL_SOURCES[case]
    pipeline = fit_pipeline(steps, X)
    (computed, causes), observed = compute_sources(pipeline, X), measure_sources(pipeline, X)
    assert any(len(sources) > 1 for sources in observed)
    assert all(
        observed_set <= computed_set
        for observed_set, computed_set in zip(observed, computed, strict=True)
    )
    assert [message in cause for cause in causes] == [True]


@pytest.mark.parametrize("func", [compute_ratio_if_large, catch_value_access])
def test_mixing_that_no_sample_row_triggers_is_listed(func):
    assert compute_sources(fit_pipeline(wrap_function(func), NUMBERS), NUMBERS)[0][0] >= {0, 1}


@pytest.mark.parametrize(
    "steps",
    [
        pre.PolynomialFeatures(3),
        [wrap_function(np.abs), pre.PolynomialFeatures(interaction_only=True, include_bias=False)],
        [pre.KBinsDiscretizer(2, strategy="uniform"), pre.MaxAbsScaler()],
        make_column_transformer((PCA(), ["d", "b"]), (StandardScaler(), ["a", "b"])),
        wrap_function(lambda d: d.assign(ratio=d.a / d.c, either=np.where(d.b > 3, d.c, d.d))),
    ],
)
def test_a_step_that_mixes_some_columns_lists_only_those(steps):
    pipeline = fit_pipeline(steps, NUMBERS)
    assert compute_sources(pipeline, NUMBERS)[0] == measure_sources(pipeline, NUMBERS)


def test_lineage_follows_names_when_columns_are_reordered_added_or_unused():
    pipeline = fit_pipeline(ONE_SOURCE["names"][0], MIXED)
    X = MIXED[["text", "r", "d", "p", "c"]].assign(extra=np.arange(ROW_COUNT))
    assert compute_sources(pipeline, X)[0] == measure_sources(pipeline, X)


@requires("sklearn", "1.4")
def test_polars_frames_have_the_lineage_of_pandas_frames():
    steps = ONE_SOURCE["stacked frames"][0]
    expected = measure_sources(fit_pipeline(steps, MIXED), MIXED)
    X = pl.from_pandas(MIXED)
    first = clone(steps[0]).set_output(transform="polars")
    pipeline = make_pipeline(first, clone(steps[1]), DummyRegressor()).fit(X, TARGET)
    assert compute_sources(pipeline, X)[0] == expected


@requires("sklearn", "1.6")
def test_nested_and_frozen_steps_compose():
    from sklearn.frozen import FrozenEstimator

    encoder = FrozenEstimator(OneHotEncoder(sparse_output=False).fit(LEVELS))
    first = Pipeline([("skip", None), ("encode", encoder)])
    last = make_pipeline(SelectKBest(k=5), DummyRegressor())
    nested = make_pipeline(first, last).fit(LEVELS, TARGET)
    flat = make_pipeline(encoder, *last)
    assert compute_sources(nested, LEVELS)[0] == measure_sources(flat, LEVELS)


class InputRecorder(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        self.seen_ = [*getattr(self, "seen_", []), type(X)]
        return X


def test_a_custom_step_never_retains_a_tracing_proxy():
    pipeline = fit_pipeline(InputRecorder(), NUMBERS)
    assert compute_sources(pipeline, NUMBERS)[0] == [{0}, {1}, {2}, {3}]
    assert set(pipeline[0].seen_) == {pd.DataFrame}
