"""The Explainer for a file of rows: a given one, or one that is built from a reference file."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from whyso.data.arguments import validate_integer
from whyso.explainer import Explainer
from whyso.io.declared_columns import DeclaredColumns, add_numeric_columns, require_one_column_order
from whyso.io.model_columns import ModelColumns
from whyso.io.reference_columns import match_reference_columns
from whyso.io.source import RowBatch
from whyso.io.table_file import TableFile
from whyso.models.adapters import create_adapter
from whyso.models.building import attach_holdout
from whyso.scale.targets import TargetColumns, pop_target, pop_weights
from whyso.text.format import format_list

MAX_REFERENCE_VALUES = 2**23
MIN_REFERENCE_ROWS = 30
DECLARED_ARGUMENTS = (
    *("task", "offset", "exposure", "missing", "special_values", "classes"),
    *("predictions", "trust_inputs"),
)


class ReferenceSample(NamedTuple):
    """The origin of an Explainer's reference: `row_count` of the `total_count` rows of `source`."""

    source: str
    row_count: int
    total_count: int
    seed: int

    @property
    def is_partial(self) -> bool:
        return self.row_count < self.total_count

    def describe_rows(self) -> str:
        if not self.is_partial:
            return f"all {self.total_count:,} rows of {self.source}"
        return (
            f"a uniform random sample (seed {self.seed}) of {self.row_count:,} of the "
            f"{self.total_count:,} rows of {self.source}; values and their errors take that sample "
            "as given"
        )


@dataclass(frozen=True, eq=False)
class FileExplainer:
    """An Explainer, and the columns to read for it in one file.

    Attributes:
        columns: The model's inputs, any offset, and the column `prediction_name`.
        prediction_name: The column of deployed scores, if there is one to verify.
        other_names: Further columns, which are not parsed.
    """

    explainer: Explainer
    reference: ReferenceSample
    columns: ModelColumns
    targets: TargetColumns
    prediction_name: str | None
    other_names: Sequence[str]


class _Request(NamedTuple):
    """The arguments of `create_file_explainer` that apply to a model and to an Explainer."""

    file: TableFile
    other_names: Sequence[str]
    target_names: Sequence[str]
    holdout: TableFile | None
    weight_name: str | None


def create_file_explainer(
    model: Any,
    file: TableFile,
    reference_file: TableFile | None,
    other_names: Sequence[str],
    reference_rows: int | None,
    baseline: bool,
    arguments: Mapping[str, Any],
    targets: Sequence[str] = (),
    holdout: TableFile | None = None,
    weight_name: str | None = None,
) -> FileExplainer:
    """Return the Explainer for the rows of `file`, with its columns there.

    Args:
        model: A model, or with no `reference_file` an `Explainer`, which is used as it is.
        other_names: Further columns of `file` to read. A model without names does not take them.
        reference_rows: The maximum number of reference rows; by default it follows the width.
        baseline: Whether to accept a reference of fewer than `MIN_REFERENCE_ROWS` rows.
        arguments: Those of `Explainer`, with `seed`. `predictions` names a column.
        targets: The columns of `file` that hold outcomes. The reference may have them too.
        holdout: A file of rows and outcomes that the model never saw.
        weight_name: The column of weights in each of the files.
    """
    target_names = [file.require_column(name, "--target") for name in targets]
    request = _Request(file, other_names, target_names, holdout, weight_name)
    if isinstance(model, Explainer):
        unused = {"reference": reference_file, "reference_rows": reference_rows, **arguments}
        return _adopt_explainer(model, request, unused)
    if reference_file is None:
        raise ValueError("--reference is required, unless the model is a bundle or Explainer.")
    return _build_explainer(model, request, reference_file, reference_rows, baseline, arguments)


def _adopt_explainer(
    explainer: Explainer, request: _Request, arguments: dict[str, Any]
) -> FileExplainer:
    """Return `explainer` for the file, with any holdout as its own."""
    (file, other_names, target_names, holdout, weight_name), context = request, explainer._context
    name, trust_inputs = arguments.pop("predictions", None), arguments.pop("trust_inputs", False)
    if arguments["seed"] in (0, context.seed):
        del arguments["seed"]
    if given := [k for k, v in arguments.items() if v is not None and k != "threads"]:
        raise ValueError(
            f"A bundle or an Explainer has its own reference and settings. Drop "
            f"{format_list(given)}, or pass the model itself."
        )
    targets = TargetColumns(target_names, context.model.classes, weight_name)
    is_bundle = explainer.bundle_hash is not None
    prediction_name = name and file.require_column(name, "--predictions")
    excluded = (*other_names, *target_names, prediction_name)
    candidates = [name for name in file.column_names if name not in excluded]
    columns = match_reference_columns(context, file, candidates, trust_inputs)
    _reject_leaked_targets(target_names, columns.file_names)
    if holdout is not None:
        others = [n for n in holdout.column_names if file.find_column(n) in candidates]
        rows = targets.read_holdout(match_reference_columns(context, holdout, others, trust_inputs))
        context = attach_holdout(context.replace_fields(), rows)  # with an empty cache
        explainer = Explainer._from_context(context, explainer.policy)
    row_count = len(context.reference)
    source = f"the {'bundle' if is_bundle else 'Explainer'}'s reference"
    reference = ReferenceSample(source, row_count, row_count, context.seed)
    columns = add_numeric_columns(columns, [prediction_name])
    return FileExplainer(explainer, reference, columns, targets, prediction_name, other_names)


def _build_explainer(
    model: Any,
    request: _Request,
    reference_file: TableFile,
    reference_rows: int | None,
    baseline: bool,
    arguments: Mapping[str, Any],
) -> FileExplainer:
    """Return a new Explainer of `model`, whose reference is read from `reference_file`."""
    (file, other_names, target_names, holdout, weight_name), seed = request, arguments["seed"]
    declared = {name: arguments[name] for name in DECLARED_ARGUMENTS if name in arguments}
    classes = declared.get("classes") or (create_adapter(model).classes if target_names else None)
    targets = TargetColumns(target_names, classes, weight_name)

    # A model without names takes the columns that both files have, in the reference's order.
    excluded = (None, *other_names, *target_names)
    candidates = [n for n in reference_file.column_names if file.find_column(n) not in excluded]
    extra = DeclaredColumns(reference_file, declared)
    model_inputs = extra.find_model_columns(model, candidates)
    prediction_name = _find_prediction_column(file, declared.get("predictions"), extra)
    # This raises for an absent column before a long reference is read.
    input_names = file.match_columns(model_inputs.file_names, "the model was fitted on")
    _reject_leaked_targets(target_names, input_names)

    has_targets = all(map(reference_file.find_column, target_names))
    reference_targets = targets if has_targets else TargetColumns(weight_name=weight_name)
    names = reference_targets.list_names(add_numeric_columns(model_inputs, extra.names))
    sample, total = _sample_reference(reference_file, names, reference_rows, baseline, seed)
    inputs = add_numeric_columns(model_inputs.resolve_readings(model, sample), extra.offset_names)
    parser = reference_targets.create_parser(add_numeric_columns(inputs, extra.names), sample)
    frame = parser.parse_batch(sample)
    weights = pop_weights(frame, reference_file, sample)
    del sample
    target = pop_target(frame)
    arguments = {name: value for name, value in arguments.items() if name not in declared}
    arguments |= extra.build_arguments(inputs, frame)
    if weights is not None:
        arguments["weights"] = weights
    if declared.get("predictions") is not None:
        arguments["trust_inputs"] = True
    for other_file in () if arguments.get("trust_inputs") else filter(None, [file, holdout]):
        require_one_column_order(model, model_inputs, frame, other_file)
    if holdout is not None:
        arguments["holdout"] = targets.read_holdout(inputs.match_other_file(holdout, frame))

    explainer = Explainer(model, frame, target, **arguments)
    reference = ReferenceSample(reference_file.path.name, len(frame), total, seed)
    columns = add_numeric_columns(inputs.match_other_file(file, frame), [prediction_name])
    return FileExplainer(explainer, reference, columns, targets, prediction_name, other_names)


def _reject_leaked_targets(target_names: Sequence[str], inputs: Mapping[Hashable, str]) -> None:
    if leaked := [name for name in target_names if name in inputs.values()]:
        raise ValueError(
            f"--target names {format_list(leaked)}, which is one of the model's inputs."
        )


def _find_prediction_column(file: TableFile, name: Any, reference: DeclaredColumns) -> str | None:
    """Return the `predictions` column of `file`, which it must have unless the reference does."""
    if name is None:
        return None
    is_optional = bool(reference.prediction_name)
    return file.find_column(name) if is_optional else file.require_column(name, "--predictions")


def compute_max_rows(value_count: int, column_count: int) -> int:
    """Return how many rows hold `value_count` values. For its overhead, a row counts at least 8."""
    return max(value_count // max(column_count, 8), 1)


def _sample_reference(
    file: TableFile, names: Sequence[str], max_rows: int | None, baseline: bool, seed: int
) -> tuple[RowBatch, int]:
    """Return up to `max_rows` rows of the reference file, and its total row count."""
    max_rows = compute_max_rows(MAX_REFERENCE_VALUES, len(names)) if max_rows is None else max_rows
    max_rows = validate_integer("reference_rows", max_rows, 1)
    sample, total = file.sample_rows(names, max_rows, validate_integer("seed", seed, 0))
    if len(sample) < MIN_REFERENCE_ROWS and not baseline:
        raise ValueError(
            f"The reference has only {len(sample)} of the {MIN_REFERENCE_ROWS} or more rows needed "
            "to represent a population. Pass more, such as the training rows, or --baseline to "
            "compare with just these."
        )
    return sample, total
