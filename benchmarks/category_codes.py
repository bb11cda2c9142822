"""How often an Explainer refuses wrong category codes, and right ones.

`python benchmarks/category_codes.py DIRECTORY` takes the directory of `drift_rates.py`. The models
are fitted on codes, so that any XGBoost stores no labels, as before 3.1. The check's thresholds
were set on these tables, with seeds below `FIRST_SEED`.
"""

import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost
from drift_rates import iter_tables

import whyso

FIRST_SEED = 2
MAX_ROWS = 8000  # for training, and for the holdout
SAMPLE_SIZES = 50, 300
MIN_SCORE_CHANGE = 0.02  # mean, in standard deviations; smaller faults are counted separately
# The second model's categories are in a random order, and the first's are sorted.
SETTINGS = [
    {"max_depth": 4, "eta": 0.1},
    {"max_depth": 6, "eta": 0.3, "subsample": 0.7, "colsample_bytree": 0.7, "scale_pos_weight": 3},
]


def create_matrix(rows, target=None):
    """Return a DMatrix with each categorical column's own codes."""
    codes = {
        name: rows[name].cat.codes.replace(-1, np.nan) for name in rows.select_dtypes("category")
    }
    return xgboost.DMatrix(
        rows.assign(**codes).to_numpy(np.float32),
        target,
        feature_names=list(rows),
        feature_types=["c" if name in codes else "q" for name in rows],
        enable_categorical=True,
    )


def set_levels(rows, names, get_levels):
    """Return `rows` with the categories `get_levels(column)` in each of the columns `names`."""
    return rows.assign(**{n: rows[n].cat.set_categories(get_levels(rows[n])) for n in names})


def list_present_levels(column):
    return column.cat.remove_unused_categories().cat.categories


def shuffle_levels(rng, column):
    levels = column.cat.categories
    shuffled = pd.Index(rng.permutation(levels))
    return levels[::-1] if shuffled.equals(levels) else shuffled


def iter_references(training, holdout, scores, is_late, names):
    """Yield (kind, rows) for references with the training categories."""
    yield "The training rows, or a random holdout", training
    for size in (len(holdout), *SAMPLE_SIZES):
        yield "The training rows, or a random holdout", holdout[:size]
    ranks = scores.argsort().argsort() / len(scores)
    for mask in (ranks < 0.3, ranks < 0.7, ranks > 0.5, ranks > 0.9):
        yield "Rows selected by score", holdout[mask]
    masks = [is_late, ~is_late]
    for name in holdout.select_dtypes("number").columns[:4]:
        masks.append(holdout[name] > holdout[name].quantile(0.7))
    for name in names:
        first, second = holdout[name].value_counts().index[:2]
        masks += [holdout[name] != first, holdout[name] == second]
    for mask in masks:
        if mask.sum() >= 30:
            yield "One period or segment", holdout[mask]


def iter_faults(holdout, scores, names, rng):
    """Yield (kind, rows) for references whose categories differ from those in training."""
    all_names = holdout.select_dtypes("category").columns

    def swap_levels(column):
        levels = column.cat.categories.to_numpy().copy()
        pair = rng.choice(len(levels), 2, replace=False)
        levels[pair] = levels[pair[::-1]]
        return levels

    def list_by_appearance(column):
        return pd.unique(np.append(column.dropna().astype(object), column.cat.categories))

    samples = {
        "": holdout,
        ", 300 rows": holdout[:300],
        ", approved rows": holdout[scores < np.quantile(scores, 0.7)],
    }
    for suffix, rows in samples.items():
        for name in names:
            yield (
                f"One column shuffled{suffix}",
                set_levels(rows, [name], partial(shuffle_levels, rng)),
            )
        for get_levels in (partial(shuffle_levels, rng), list_by_appearance):
            yield f"Every column reordered{suffix}", set_levels(rows, all_names, get_levels)
    for name in names:
        yield "Two levels swapped", set_levels(holdout, [name], swap_levels)
        levels = holdout[name].cat.categories
        added = levels.insert(rng.integers(len(levels)), "new")
        rows = set_levels(holdout, [name], lambda _, added=added: added)
        rows.loc[rows.index[::200], name] = "new"
        yield "One level added", rows
        for level in (rng.choice(levels[:-1]), levels[-1]):
            rows = set_levels(holdout, [name], lambda c, level=level: c.cat.categories.drop(level))
            kind = "The last level absent" if level == levels[-1] else "One level absent"
            yield kind, rows[holdout[name] != level]
    for size in (20, *SAMPLE_SIZES, len(holdout)):
        yield (
            "Only a sample's own levels",
            set_levels(holdout[:size], all_names, list_present_levels),
        )


def iter_cases(name, rows, target):
    """Yield each case's model, kind and reference, and the mean error that its codes cause."""
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), object))
    is_binary = target.nunique() == 2
    target = pd.factorize(target, sort=True)[0] if is_binary else target.to_numpy()
    for seed, settings in enumerate(SETTINGS, FIRST_SEED):
        rng = np.random.default_rng(seed)
        first, second = (part[:MAX_ROWS] for part in np.array_split(rng.permutation(len(rows)), 2))
        training = rows.iloc[first].astype(dict.fromkeys(rows.select_dtypes(object), "category"))
        all_names = training.select_dtypes("category").columns
        if seed % 2:
            training = set_levels(training, all_names, partial(shuffle_levels, rng))
        holdout = rows.iloc[second].astype(training.dtypes)
        objective = "binary:logistic" if is_binary else "reg:squarederror"
        settings = settings | {"objective": objective, "tree_method": "hist"}
        model = xgboost.train(settings, create_matrix(training, target[first]), 60)

        def predict_scores(frame, model=model):
            return model.predict(create_matrix(frame), output_margin=True)

        scores = pd.Series(predict_scores(holdout), holdout.index)
        names = rng.permutation(all_names)[:6].tolist()
        is_late = second > np.quantile(second, 0.7)
        for kind, frame in iter_references(training, holdout, scores.to_numpy(), is_late, names):
            yield model, kind, frame, 0.0
        for kind, frame in iter_faults(holdout, scores, names, rng):
            errors = np.abs(predict_scores(frame) - scores[frame.index])
            is_known = ~frame[all_names].isin(["new"]).any(axis=1)
            yield model, kind, frame, errors[is_known].mean() / scores.std()


def is_refused(model, rows):
    try:
        whyso.Explainer(model, rows, missing=np.nan)
    except ValueError as error:
        assert "only by code" in str(error), error
        return True
    return False


def main(directory):
    refusals = defaultdict(lambda: ([], [], []))
    for name, rows, target, *_ in iter_tables(directory):
        for model, kind, frame, error in iter_cases(name, rows, target):
            group = int(error > 0) + int(error > MIN_SCORE_CHANGE)
            refusals[kind][group].append(is_refused(model, frame))
    print(
        f"| `data` | No score changes | By up to {MIN_SCORE_CHANGE} | By more |\n|---|---|---|---|"
    )
    for kind, groups in refusals.items():
        cells = (f"{sum(group)} of {len(group)}" if group else "" for group in groups)
        print(f"| {kind} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
