"""The built-in checks, by name, in the order in which they run. Each module defines a `CHECK`."""

from importlib import import_module

from whyso.audit.check import Check

_MODULE_NAMES = (
    "adds_up",
    "model_quality",
    "holdout_inputs",
    "weak_spots",
    "leakage",
    "reference",
    "sample_size",
    "refit",
    "what_if",
    "direction",
    "agreement",
    "faithfulness",
    "shared_credit",
    "extrapolation",
    "truth",
)
CHECKS: dict[str, Check] = {
    name: import_module(f"{__name__}.{name}").CHECK for name in _MODULE_NAMES
}
