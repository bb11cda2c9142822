"""Fast, exact explanations of tabular models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from whyso.runtime.console import install_encoding_fallback
from whyso.runtime.version import VERSION

if TYPE_CHECKING:
    from whyso.audit import Audit, Check, Finding
    from whyso.decisions.policy import ReasonPolicy
    from whyso.experiments.compare import compare
    from whyso.experiments.study import study
    from whyso.experiments.trials import trials
    from whyso.explainer import Explainer, load_bundle
    from whyso.methods.parts.images import explain_image
    from whyso.methods.parts.words import explain_text
    from whyso.methods.shapley.interactions import Interactions
    from whyso.methods.shapley.values import ShapleyValues
    from whyso.results.importance import Importance
    from whyso.storage import load_result, save_result

__all__ = [
    "Audit",
    "Check",
    "Explainer",
    "Finding",
    "Importance",
    "Interactions",
    "ReasonPolicy",
    "ShapleyValues",
    "compare",
    "explain_image",
    "explain_text",
    "load_bundle",
    "load_result",
    "save_result",
    "study",
    "trials",
]

# Imported on first use, so that `whyso --help` loads neither numba nor pandas.
_MODULE_NAMES = {
    "Audit": "whyso.audit",
    "Check": "whyso.audit",
    "Finding": "whyso.audit",
    "ReasonPolicy": "whyso.decisions.policy",
    "compare": "whyso.experiments.compare",
    "explain_image": "whyso.methods.parts.images",
    "explain_text": "whyso.methods.parts.words",
    "study": "whyso.experiments.study",
    "trials": "whyso.experiments.trials",
    "Explainer": "whyso.explainer",
    "Importance": "whyso.results.importance",
    "Interactions": "whyso.methods.shapley.interactions",
    "ShapleyValues": "whyso.methods.shapley.values",
    "load_bundle": "whyso.explainer",
    "load_result": "whyso.storage",
    "save_result": "whyso.storage",
}

install_encoding_fallback()


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return VERSION
    if name == "datasets":
        return import_module("whyso.datasets")
    if name in _MODULE_NAMES:
        return getattr(import_module(_MODULE_NAMES[name]), name)
    raise AttributeError(f"module 'whyso' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "datasets", "__version__"]
