"""Opening --model, which is a model file or a bundle, and the options that a bundle settles."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from whyso.cli import options as shared
from whyso.cli.model_options import get_option_flag

if TYPE_CHECKING:
    from whyso.explainer import Explainer
    from whyso.models.context import Context

# Arguments of `Explainer` that a bundle stores.
_STORED_NAMES = (
    *("output", "groups", "labels", "offset", "exposure", "classes", "missing", "special_values"),
    *("task", "seed"),
)
_REFERENCE_NAMES = ("reference", "reference_rows")


def open_bundle(path: Path, trust_pickle: bool, options: dict[str, Any]) -> Explainer | None:
    """Return the Explainer if `path` is a bundle, and remove the `options` that it settles.

    `options` are by the names of the library's arguments. Raises UsageError for one that
    contradicts the bundle.
    """
    from whyso.explainer import load_bundle
    from whyso.models.files import is_bundle

    if not is_bundle(path):
        return None
    for name in _REFERENCE_NAMES:
        if options.pop(name, None) is not None:
            raise click.UsageError(
                f"{get_option_flag(name)} cannot be used with the bundle {path}, which has its own "
                "reference. Drop it, or write another bundle with `whyso bundle`."
            )
    explainer = load_bundle(path, trust_pickle, threads=options.get("threads"))
    given = shared.omit_unset({name: options.pop(name, None) for name in _STORED_NAMES})
    if click.get_current_context().get_parameter_source("seed") is ParameterSource.DEFAULT:
        given.pop("seed", None)
    stored = _read_stored_values(explainer._context) if given else {}
    for name, value in given.items():
        if not _is_consistent(name, value, stored[name], explainer._context):
            raise _create_conflict_error(
                name, path, repr(stored[name]) if _is_set(stored[name]) else "none"
            )
    if explainer.policy is not None and options.get("policy") not in (None, explainer.policy):
        raise _create_conflict_error("policy", path, "another policy")
    return explainer


def open_challenger(path: Path, trust_pickle: bool) -> Any:
    """Return the model in a file, or a bundle's Explainer, which keeps its own settings."""
    from whyso.explainer import load_bundle
    from whyso.models.files import is_bundle, load_model_file

    return (load_bundle if is_bundle(path) else load_model_file)(path, trust_pickle)


def open_streamed_model(path: Path, trust_pickle: bool, options: dict[str, Any]) -> Any:
    """Return the model or bundle for `explain_file` or `monitor_file`, and complete `options`."""
    from whyso.models.adapters import create_adapter
    from whyso.models.files import load_model_file

    if (model := open_bundle(path, trust_pickle, options)) is not None:
        options.update(reference=None, seed=model._context.seed)
        classes = model._context.model.classes
    elif options.get("reference") is None:
        raise click.UsageError(
            f"--reference is required, because {path} is not a bundle, or is one with a damaged "
            "start."
        )
    else:
        model = load_model_file(path, trust_pickle)
        classes = options.get("classes") or create_adapter(model).classes
    for name in options.keys() & {"output", "adverse"}:
        options[name] = shared.match_class(options[name], classes, f"--{name}")
    return model


def _read_stored_values(context: Context) -> dict[str, Any]:
    """Return the value in effect for each of `_STORED_NAMES`, whether declared or the model's."""
    from whyso.storage.bundle.arguments import describe_arguments

    model, stored = context.model, describe_arguments(context, range(len(context.reference.names)))
    return stored | {
        "output": model.outputs.names,
        "labels": stored["labels"] | stored["target_labels"],
        "classes": model.classes,
        "missing": model.predictor.missing_code,
        "task": context.task and context.task.name,
    }


def _is_consistent(name: str, given: Any, stored: Any, context: Context) -> bool:
    """Return whether an option's value says nothing that the bundle does not say."""
    if name == "output":
        label = shared.match_class(given, context.model.classes, "--output")
        return _normalize_value(stored) in ([_normalize_value(label)], [_normalize_value(given)])
    if name in ("groups", "labels", "special_values"):
        entries = _normalize_value(stored)
        if name == "groups":
            given = {key: [v] if isinstance(v, str) else v for key, v in given.items()}
        order = sorted if name == "groups" else lambda entry: entry
        return all(
            key in entries and order(entries[key]) == order(entry)
            for key, entry in _normalize_value(given).items()
        )
    if name == "missing" and stored is None:
        stored = float("nan")
    return bool(
        _normalize_value([given] if name == "exposure" else given) == _normalize_value(stored)
    )


def _normalize_value(value: Any) -> Any:
    """Return `value` with every scalar as text, as it would be typed on a command line."""
    if isinstance(value, Mapping):
        return {str(key): _normalize_value(item) for key, item in value.items()}
    return list(map(_normalize_value, value)) if isinstance(value, list | tuple) else str(value)


def _is_set(value: Any) -> bool:
    return value is not None and value != {}


def _create_conflict_error(name: str, path: Path, description: str) -> click.UsageError:
    flag = get_option_flag(name)
    return click.UsageError(
        f"{flag} contradicts the bundle {path}, which has {description}. Drop {flag}, or write "
        "another bundle with `whyso bundle`."
    )
