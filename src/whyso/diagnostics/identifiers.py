"""Whether a model uses an identifier column, and redacting such a column's name."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from whyso.diagnostics.sensitivity import compute_permutation_sensitivity
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey
from whyso.models.reference_sample import get_subsampled_context

MAX_PERMUTED_ROWS = 2_000
_MIN_SENSITIVITY = 1e-9  # in standard deviations of the predictions


def affects_predictions(context: Context, column: int) -> bool:
    """Return True if shuffling `column` changes a prediction. A black box may ignore an input."""

    def test_column() -> bool:
        sample = get_subsampled_context(context, MAX_PERMUTED_ROWS)
        return bool(compute_permutation_sensitivity(sample, column).max() > _MIN_SENSITIVITY)

    return context.get_cached(CacheKey("affects predictions", (column,)), test_column)


def redact_fallback_reason(reason: str, hidden_names: Iterable[Hashable]) -> str:
    """Return why a model is a black box, without its list of columns if that has a hidden name."""
    offsets = [reason.index(repr(name)) for name in hidden_names if repr(name) in reason]
    if not offsets:
        return reason
    return reason[: min(offsets)].rpartition(" (")[0] or "whyso cannot read one of its steps"
