"""Results constructed directly, so that their expected values are known without any model."""

import numpy as np
import pandas as pd

from whyso.data.features import create_feature_groups
from whyso.data.validation import validate_table
from whyso.methods.shapley.interactions import Interactions
from whyso.methods.shapley.values import ShapleyValues

MARKUP_NAMES = [
    "$x^{ $ \\frac",
    "<script>alert(1)</script>",
    "{{ 7*7 }} {0}",
    "größe Ωμέγα",
    "_under",
]


def create_result(rows, values, *, base=0.5, groups=None, labels=None, classes=None, **fields):
    """Return a result for `rows`. With `classes`, the last axis is a softmax classifier's."""
    table, values = validate_table(rows), np.array(values, float)
    outputs = classes or fields.pop("outputs", None)
    has_pairs = values.ndim - bool(outputs) == 3
    base = np.full(len(outputs), base) if outputs else base
    prediction = base + values.sum(axis=(1, 2) if has_pairs else 1)
    defaults = {
        "stderr": None,
        "base_probability": None,
        "probability": None,
        "unit": "score of each" if outputs else "dollars",
        "units": tuple(f"score of {name}" for name in outputs) if outputs else ("dollars",),
        "scale": "score",
        "method": "interventional",
        "route": "trees",
        "note": None,
        "weights": None,
    }
    if classes:
        defaults["probability"] = np.exp(prediction) / np.exp(prediction).sum(1, keepdims=True)
        defaults["base_probability"] = np.exp(base) / np.exp(base).sum()
    return (Interactions if has_pairs else ShapleyValues)(
        values=values,
        base=base,
        prediction=prediction,
        outputs=outputs,
        feature_groups=create_feature_groups(table.names, groups, labels),
        rows=table,
        **defaults | fields,
    )


def create_mixed_frame(count=400):
    """Return a frame with a column of every supported kind, most with missing values."""
    rng = np.random.default_rng(0)
    is_missing = rng.random(count) < 0.1
    days = pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(0, 1500, count), "D")
    frame = pd.DataFrame(
        {
            "number": rng.normal(size=count),
            "nullable": pd.Series(rng.integers(0, 4, count), dtype="Int64").mask(is_missing),
            "text": pd.Series(rng.choice(MARKUP_NAMES, count), dtype="string").mask(is_missing),
            "flag": rng.random(count) < 0.3,
            "maybe": pd.Series(rng.random(count) < 0.5, dtype="boolean").mask(is_missing),
            "date": pd.Series(days).dt.tz_localize("Europe/Paris").mask(is_missing),
            "levels": pd.Categorical([f"level {k % 45}" for k in range(count)]),
            "tail": np.where(rng.random(count) < 0.7, 0, rng.lognormal(7, 2, count)),
            "constant": 3.0,
            "empty": np.nan,
            "infinite": np.where(is_missing, np.inf, rng.normal(size=count)),
            "tiny": rng.random(count) * 1e-9,
            "narrow": 1e6 + rng.random(count),
        }
    )
    return frame.set_axis([f"id-{k:04}" for k in range(count)])


def create_mixed_result(count=400, **fields):
    frame = create_mixed_frame(count)
    ranks = frame.rank(pct=True, numeric_only=True).reindex(columns=frame.columns)
    noise = np.random.default_rng(1).normal(size=frame.shape)
    return create_result(frame, ranks.astype(float).fillna(0.2) - 0.5 + 0.1 * noise, **fields)
