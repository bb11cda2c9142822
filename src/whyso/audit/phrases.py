"""The parameters and phrases that several checks, or a check and the report, share."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from whyso.audit.analysis import Analysis
from whyso.audit.parameters import FeatureReference, OutputReference, OutputValue, Phrase, Quantity
from whyso.evaluation.calibration import Level
from whyso.models.context import Context
from whyso.results.selection import get_column_label
from whyso.text.format import format_count, format_number, format_probability_change


def get_feature_names(context: Context, indices: Iterable[int]) -> tuple[Hashable, ...]:
    return tuple(context.features.names[index] for index in indices)


def quote_features(context: Context, indices: Iterable[int]) -> list[FeatureReference]:
    features = context.features
    return [FeatureReference(features.labels[index], features.names[index]) for index in indices]


def quote_column(context: Context, index: int, describes_values: bool = False) -> FeatureReference:
    name = context.reference.names[index]
    return FeatureReference(get_column_label(context, index), name, describes_values)


def quote_change(context: Context, change: float, output_index: int) -> OutputValue:
    """Return the magnitude of a change in the prediction, in the unit that its user sees."""
    is_probability = context.model.outputs.is_probability
    text = format_probability_change(change) if is_probability else format_number(abs(change), 2)
    return OutputValue(text, abs(change), output_index, is_change=True)


def describe_output(context: Context, output_index: int) -> OutputReference:
    """Return text such as `probability that default is 1` for an explained output."""
    outputs = context.model.outputs
    unit = outputs.format_units("response")[output_index]
    subject = outputs.display_names[output_index]
    target = subject.removesuffix(f" = {outputs.names[output_index]}")
    if target != subject and unit == f"probability of {subject}":
        unit = f"probability that {target} is {outputs.names[output_index]}"
    elif unit == subject and not unit.startswith("prediction"):
        unit = f"predicted {unit}"
    return OutputReference(unit, output_index)


def describe_response(context: Context, response_index: int) -> OutputReference | str:
    """Return `describe_output` for any of the model's responses, explained or not."""
    explained = context.model.outputs.response_indices.tolist()
    if response_index in explained:
        return describe_output(context, explained.index(response_index))
    classes = context.model.classes
    if classes is None:
        return f"prediction of output {response_index}"
    return f"probability of class {classes[response_index]}"


def describe_sample(analysis: Analysis) -> str:
    """Return text such as `on 2,000 of 9,000 rows` for `analysis.sampled`."""
    sampled, total = len(analysis.sampled.context.reference), len(analysis.context.reference)
    if sampled == total:
        return f"on {format_count(total, 'row')}"
    return f"on {sampled:,} of {total:,} rows"


def describe_level_error(context: Context, level: Level) -> Phrase:
    """Return a sentence with the error's sign, and the predicted and observed values."""
    rows = (
        "{rows:count held-out row}" if level.on_holdout else "{rows:count row} of the data itself"
    )
    comparison, parameters = _compare_level(context, level)
    parameters |= {"side": "high" if level.difference > 0 else "low", "rows": level.row_count}
    return Phrase("The model predicts too {side}: on " + f"{rows}, {comparison}.", parameters)


def describe_sound_level(context: Context, level: Level) -> Phrase:
    """Return a sentence that rules out a material error, or says how large one could be."""
    comparison, parameters = _compare_level(context, level)
    conclusion = "so there is no material error of level"
    if (bound := max(map(abs, level.interval))) > level.tolerance:
        text = format_number(bound, 2) if level.kind == "mean" else format_probability_change(bound)
        conclusion = "which leaves room for an error of up to {bound}"
        parameters["bound"] = Quantity(text, bound)
    return Phrase(f"On those rows, {comparison}, {conclusion}.", parameters)


def _compare_level(context: Context, level: Level) -> tuple[str, dict[str, object]]:
    """Return the template and parameters of a clause with the predicted and observed values.

    Both get the fewest digits that show a material difference.
    """
    is_mean, values = level.kind == "mean", (level.predicted, level.observed)
    for digits in range(3 if is_mean else 2, 8):
        texts = [
            format_number(v, digits) if is_mean else f"{format_number(100 * v, digits)}%"
            for v in values
        ]
        if texts[0] != texts[1] or not level.is_error:
            break
    predicted, observed = map(Quantity, texts, values)
    parameters: dict[str, object] = {"predicted": predicted, "observed": observed}
    if level.kind == "coverage":
        template = (
            "its {quantile:number} quantile covers {observed} of the outcomes, for a target of "
            "{predicted}"
        )
        return template, parameters | {"quantile": level.predicted}
    template = "the {response} averages {predicted}, versus {observed} observed"
    response = parameters["response"] = describe_response(context.get_per_unit(), level.output)
    if is_mean and not level.is_error and isinstance(response, OutputReference):
        for name, text, value in zip(("predicted", "observed"), texts, values, strict=True):
            parameters[name] = OutputValue(text, value, response.output_index, is_change=False)
    if is_mean and min(values) > 0:
        template += " (actual over expected {ratio:.2f})"
        parameters["ratio"] = level.observed / level.predicted
    return template, parameters


def list_likely_causes(context: Context, level: Level) -> str:
    """Return the usual causes of a level error on the model's own data."""
    causes = ["class weights" if level.kind == "probability" else "training weights", "resampling"]
    if level.kind == "mean":
        is_total = context.declaration.is_exposure
        causes.append("a target of rates, not totals" if is_total else "a transformed target")
    if not context.declaration.offset_columns:
        causes.insert(0, "an offset or exposure that was not passed")
    return f"{', '.join(causes[:-1])}{',' * (len(causes) > 2)} or {causes[-1]}"
