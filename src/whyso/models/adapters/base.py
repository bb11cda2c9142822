"""The adapter interface, with defaults that suit any scikit-learn-compatible estimator."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from whyso.data.array_table import SparseTable
from whyso.data.frame_table import FrameTable, locate_columns
from whyso.data.table import Table
from whyso.models import links, tasks
from whyso.models.adapters.column_lineage import ColumnLineage
from whyso.models.adapters.input_types import InputTypes, SourceColumns
from whyso.models.adapters.introspection import (
    SKLEARN_API_PACKAGES,
    SKLEARN_PACKAGES,
    get_defining_package,
    get_nested_estimators,
    get_package,
    read_feature_names,
)
from whyso.models.adapters.sklearn.objectives import read_sklearn_task
from whyso.models.links import Link
from whyso.models.representation import (
    ModelSpec,
    UnsupportedModelError,
)
from whyso.models.tasks import Task


class Exposure(NamedTuple):
    """Evidence of whether a model explained with `exposure=` was fitted on totals or on rates."""

    mean: float  # the mean exposure of the reference rows
    is_rate_model: bool | None = None  # None unless `target` or `predictions` determines it


class ModelAdapter:
    """Calls one library's model, describes its inputs and outputs, and converts it.

    Every member has a default, which explains a scikit-learn-compatible estimator as a black box.
    A subclass overrides only what differs, usually these:

    - Prediction: `predict_response`; also `predict_raw` and `link` if the model is additive on
      another scale, such as log-odds.
    - Schema: `input_names`, `input_count` and `classes`, unless the model has `feature_names_in_`,
      `n_features_in_` and `classes_`.
    - Conversion: `convert`, which enables the exact tree or linear algorithms.

    For a model that contains another, start from `WrapperAdapter` or `DelegatingAdapter`. Adapters
    must pickle. Except in `locate_inputs` and `select_inputs`, a `table` argument has the model's
    input columns, in the model's order.
    """

    is_batch_invariant = False  # whether a row's prediction is known to be the same in any batch

    def __init__(self, model: Any) -> None:
        self.model = model

    @property
    def name(self) -> str:
        return type(self.model).__name__

    @property
    def is_fitted(self) -> bool:
        model = self.model
        if hasattr(model, "__sklearn_is_fitted__"):
            return bool(model.__sklearn_is_fitted__())
        # A custom estimator may be ready to predict without any fitted attribute.
        if hasattr(model, "fit") and get_defining_package(model, "predict") in SKLEARN_PACKAGES:
            from sklearn.exceptions import NotFittedError
            from sklearn.utils.validation import check_is_fitted

            try:
                check_is_fitted(model)
            except NotFittedError:
                return False
        return True

    # Prediction

    def predict_response(self, table: Table) -> Any:
        """Return the model's predictions, with shape (rows,) or (rows, classes or targets)."""
        return self.call_method("predict_proba" if self.has_probabilities else "predict", table)

    def predict_raw(self, table: Table) -> Any:
        """Return the raw scores, in which the model is additive: (rows,) or (rows, scores)."""
        return self.predict_response(table)

    @property
    def link(self) -> Link:
        """The relation between `predict_raw` and `predict_response`."""
        return links.PROBABILITY if self.has_probabilities else links.IDENTITY

    @property
    def has_probabilities(self) -> bool:
        """Whether the response is a probability."""
        return hasattr(self.model, "predict_proba")

    def get_margin_adapter(self) -> ModelAdapter:
        """Return the adapter whose raw score is `decision_function`; this one if there is none."""
        return self

    def call_method(self, method_name: str, table: Table) -> Any:
        """Return the result of the model's method `method_name` for the rows of `table`."""
        return getattr(self.model, method_name)(self.to_estimator_input(table))

    def to_estimator_input(self, table: Table) -> Any:
        """Return `table` as a frame or an array, as in training; scikit-learn warns otherwise."""
        if self.input_names is not None and not table.has_names:
            # Other libraries may read a sparse table's implicit entries as missing, not as zero.
            is_sklearn = get_defining_package(self.model, "fit") in SKLEARN_PACKAGES
            if is_sklearn or not isinstance(table, SparseTable):
                return table.to_pandas().set_axis(list(self.input_names), axis=1)
        elif table.has_names and self._is_fitted_on_arrays:
            return _drop_names(table)
        return table.to_native()

    @cached_property
    def _is_fitted_on_arrays(self) -> bool:
        """True only if absent names prove it: custom code may take frames and record no names."""
        if self.input_names is not None or self.input_count is None:
            return False
        # An ensemble copies its names from its members, but a ColumnTransformer records its own.
        members = [] if self.name == "ColumnTransformer" else get_nested_estimators(self.model)[1:]
        return get_defining_package(self.model, "fit") in SKLEARN_PACKAGES and all(
            get_package(type(member)) in SKLEARN_API_PACKAGES for member in members
        )

    # Schema: inputs

    may_lose_missing_code = False  # whether saving the model can drop its missing-value code

    @cached_property
    def input_names(self) -> tuple[Hashable, ...] | None:
        """The names of the training columns; None if the model did not record them."""
        names = read_feature_names(self.model)
        return None if names is None else tuple(np.asarray(names).tolist())

    @property
    def input_count(self) -> int | None:
        """The number of training columns; None if the model did not record it."""
        return getattr(self.model, "n_features_in_", None)

    @property
    def required_names(self) -> tuple[Hashable, ...] | None:
        """The subset of `input_names` that prediction requires."""
        return self.input_names

    @property
    def missing_code(self) -> float | None:
        """The number that the model treats as a missing value; None if there is none but NaN."""
        return None

    def normalize_name(self, name: Hashable) -> Hashable:
        """Return a column name as the library would store it in `input_names`."""
        if name in self._input_name_set or not self._may_contain_lightgbm:
            return name
        return name.replace(" ", "_") if isinstance(name, str) else name

    @cached_property
    def _input_name_set(self) -> frozenset[Hashable]:
        return frozenset(self.input_names or ())

    @cached_property
    def _may_contain_lightgbm(self) -> bool:
        """A meta-estimator copies its column names from a member, and LightGBM's have no spaces."""
        return any(
            get_package(type(part)) not in SKLEARN_PACKAGES
            for part in get_nested_estimators(self.model)
        )

    def locate_inputs(self, table: Table) -> Sequence[int]:
        """Return the index in `table` of each model input, matched by name or else by position.

        Raises ValueError if `table` lacks an input.
        """
        if self.required_names is not None and table.has_names:
            names = table.names
            if not set(self.required_names) <= set(names):
                names = tuple(map(self.normalize_name, names))
            return locate_columns(self.required_names, names, "data", "the model was fitted on")
        if self.input_count not in (None, len(table.names)):
            raise ValueError(
                f"`data` has {len(table.names)} columns, but the model was fitted on "
                f"{self.input_count}. Without names they are matched by position, so pass the "
                "same columns in the same order."
            )
        return range(len(table.names))

    def select_inputs(self, table: Table) -> Table:
        """Return the columns of `table` that are the model's inputs, in the model's order."""
        columns = list(self.locate_inputs(table))
        return table if columns == list(range(len(table.names))) else table.select(columns)

    def get_input_types(self, columns: SourceColumns) -> InputTypes | None:
        """Return (column, type) pairs that say how to parse a file; None if they are not stored."""
        return None

    def resolve_delegate(self) -> ModelAdapter:
        """Return the adapter of the innermost model that receives this model's input unchanged."""
        return self

    # Schema: outputs

    @cached_property
    def classes(self) -> tuple[Hashable, ...] | None:
        """The class labels of a single-target classifier, in output order; otherwise None."""
        classes = getattr(self.model, "classes_", None)
        if classes is None or np.ndim(classes[0]) > 0:
            return None
        return tuple(np.asarray(classes).tolist())

    @property
    def has_lost_classes(self) -> bool:
        """Whether `classes` are indices that may encode other labels."""
        return False

    @property
    def task(self) -> Task | None:
        """What the model's objective estimates; None if the objective is unknown."""
        if self.has_probabilities or self.classes is not None:
            return tasks.CLASSIFICATION
        return read_sklearn_task(self.model)

    def format_target_name(self, name: str) -> str:
        """Return the name of what the model predicts, given the name of the target's column."""
        return name

    def encode_target(self, target: Any) -> Any:
        """Return target values as the model's `fit` takes them."""
        return target

    @property
    def fit_options(self) -> dict[str, Any]:
        """The arguments of `fit` that the model recorded, and that a refit must repeat."""
        return {}

    def decode_labels(self, labels: Any) -> Any:
        """Return the labels of the model's `predict` as members of `classes`."""
        return labels

    # Schema: offsets

    @property
    def training_offsets(self) -> Mapping[str, Any]:
        """The "offset" and "exposure" that the model was fitted with: their values, or None."""
        return {}

    @property
    def offset_sign(self) -> float:
        """-1 if the raw score negates the predictor to which the library adds an offset; else 1."""
        return 1.0

    def prepare_for_offset(self, exposure: Exposure | None) -> None:
        """Make later predictions use an offset of 0, if the library's default is another value."""

    @property
    def offset_parameter(self) -> str | None:
        """The argument of `fit` that takes an offset.

        None if there is none, or if it would lose the model's intercept. A refit then takes rates.
        """
        return None

    @property
    def parameter_prefix(self) -> str:
        """The prefix that routes an argument of `fit` to a Pipeline's last step."""
        return ""

    # Conversion

    def convert(self) -> ModelSpec:
        """Return the model's representation, over the columns that `transform` returns.

        Raises `UnsupportedModelError` with the reason if the model must stay a black box.
        """
        raise UnsupportedModelError(f"whyso cannot convert {self.name} to trees or coefficients")

    def transform(self, table: Table) -> Table:
        """Return `table` after the model's preprocessing, such as a Pipeline's steps."""
        return table

    def compute_lineage(self, table: Table) -> Sequence[ColumnLineage] | None:
        """Return the lineage of each column of `transform(table)`; None if it is the identity.

        `table` has a few reference rows.
        """
        return None


class FunctionAdapter(ModelAdapter):
    """Adapter for a function from a table to one number, or one row of numbers, for each row."""

    @property
    def name(self) -> str:
        return getattr(self.model, "__name__", type(self.model).__name__)

    def predict_response(self, table: Table) -> Any:
        return self.model(table.to_native())

    def convert(self) -> ModelSpec:
        raise UnsupportedModelError("it was given as a function")


def read_spec(adapter: ModelAdapter) -> ModelSpec:
    """Return the model's representation, or raise `UnsupportedModelError`."""
    try:
        return adapter.convert()
    except (AttributeError, LookupError) as error:  # private attributes change between versions
        reason = f"its library's version stores it in an unknown way ({error!r})"
        raise UnsupportedModelError(reason) from error


def is_numeric_frame(table: Table) -> bool:
    """Return whether `table` is a frame that libraries read exactly like its float64 array."""
    return isinstance(table, FrameTable) and all(
        isinstance(array, np.ndarray) and (array.dtype == np.float64 or array.dtype.kind in "biu")
        for array in table.arrays
    )


def _drop_names(table: Table) -> Any:
    """Return `table` in a container in which scikit-learn finds no feature names."""
    frame = table.to_pandas()
    if not all(isinstance(name, str) for name in table.names):
        return frame  # scikit-learn treats such a frame like an array
    array = frame.to_numpy()
    if array.dtype == object and all(dtype.kind in "biuf" for dtype in frame.dtypes):
        return table.to_numbers(range(len(table.names))).T
    return np.require(array, requirements="W")
