"""Small models, and recourse by enumeration with their own predictions."""

import itertools

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from proof_cases import LIGHTGBM, NUMBERS, XGBOOST, create_forest_pipeline, create_table, encode
from proof_cases import MODELS as REGRESSORS
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

from whyso import Explainer


def create_logistic(*steps):
    return make_pipeline(encode(SimpleImputer(), *steps), LogisticRegression())


def create_forest():
    return create_forest_pipeline(RandomForestClassifier(4, min_samples_leaf=2, random_state=0))


def create_vote():
    members = [("a", xgboost.XGBClassifier(**XGBOOST)), ("b", create_logistic(StandardScaler()))]
    return VotingClassifier(members, voting="soft")


def calibrate(model, method, ensemble):
    return CalibratedClassifierCV(model, method=method, cv=2, ensemble=ensemble)


# By name: a model, and its number of classes, which is 0 for a regression.
MODELS = {name: (create_model, 0) for name, (create_model, _) in REGRESSORS.items()} | {
    "xgboost, two classes": (lambda: xgboost.XGBClassifier(**XGBOOST), 2),
    "lightgbm, three classes": (lambda: lightgbm.LGBMClassifier(**LIGHTGBM), 3),
    "forest with ties": (create_forest, 2),
    "splines": (lambda: create_logistic(SplineTransformer()), 2),
    "logistic, three classes": (lambda: create_logistic(StandardScaler()), 3),
    "isotonic": (lambda: calibrate(xgboost.XGBClassifier(**XGBOOST), "isotonic", False), 2),
    "calibrated folds": (lambda: calibrate(create_forest(), "sigmoid", True), 2),
    "soft vote": (create_vote, 2),
    "soft vote, three classes": (create_vote, 3),
}


def compute_distances(column, current, values):
    """Return the documented distance from `current` to each of `values`."""
    known = column.dropna()
    if column.dtype == "category" or pd.isna(current):
        return [1.1 - (known == value).mean() / 2 for value in values]
    known = known.to_numpy()
    ranks = [(known < v).mean() + (known == v).mean() / 2 for v in [current, *values]]
    steps = np.abs(np.array(values) - current) / np.ptp(known)
    return 0.1 + (np.abs(np.array(ranks[1:]) - ranks[0]) + steps) / 2


def enumerate_nearest(is_approved, table, row, changeable, max_changes):
    """Return the least distance of a minimal solution, for each set of columns that has one."""
    axes, distances = [], []
    for name, constraint in changeable.items():
        current = row[name].iloc[0]
        values = constraint if isinstance(constraint, list) else table[name].dropna().unique()
        is_allowed = {"up": np.greater, "down": np.less}.get(str(constraint), lambda a, b: a != b)
        values = [value for value in values if is_allowed(value, current)]
        axes.append([current, *values])
        distances.append(np.append(0, compute_distances(table[name], current, values)))
    shape = tuple(map(len, axes))
    indices = np.indices(shape).reshape(len(shape), -1)
    rows = row.iloc[np.zeros(indices.shape[1], int)].reset_index(drop=True)
    for name, axis, axis_indices in zip(changeable, axes, indices, strict=True):
        rows[name] = pd.array(axis, table[name].dtype)[axis_indices].astype(table[name].dtype)
    is_solution = is_approved(rows).reshape(shape)
    totals = sum(np.ix_(*distances))
    nearest, has_subset = {}, np.zeros(shape, bool)
    for size in range(1, max_changes + 1):
        for changed in itertools.combinations(range(len(shape)), size):
            cells = tuple(slice(1, None) if k in changed else slice(1) for k in range(len(shape)))
            is_minimal = is_solution[cells] & ~has_subset[cells]
            if is_minimal.any():
                nearest[frozenset(changed)] = totals[cells][is_minimal].min()
            supersets = tuple(
                slice(1, None) if k in changed else slice(None) for k in range(len(shape))
            )
            has_subset[supersets] |= is_solution[cells]
    return nearest


def assert_matches_enumeration(result, is_approved, table, rows, changeable, max_changes):
    assert_array_equal(result.declined, ~is_approved(rows))
    assert not len(result) or is_approved(result.changed_rows()).all()
    column_indices = [table.columns.get_loc(name) for name in changeable]
    for index in np.flatnonzero(result.declined):
        row = rows[index : index + 1]
        nearest = enumerate_nearest(is_approved, table, row, changeable, max_changes)
        assert (result.optimal[index], result.infeasible[index]) == (bool(nearest), not nearest)
        is_of_row = result.positions == index
        column_sets = [
            frozenset(column_indices.index(column) for column in columns if column >= 0)
            for columns in result.changed_columns[is_of_row]
        ]
        assert len(set(column_sets)) == len(column_sets) == min(len(nearest), 3)
        assert_allclose(result.distances[is_of_row], [nearest[columns] for columns in column_sets])
        if nearest:
            assert_allclose(result.distances[is_of_row][0], min(nearest.values()))


def check_random_case(name, seed, rule_count, row_count):
    """Compare recourse with enumeration on a random table and rules. Return the results."""
    rng = np.random.default_rng(seed)
    create_model, class_count = MODELS[name]
    table, target = create_table(seed)
    if seed % 2:  # float32 rounds these values, some of which are then equal
        table[NUMBERS] = table[NUMBERS] / 10 + rng.integers(2, size=(len(table), 3)) * 1e-9
    if class_count:
        target = pd.qcut(target, class_count, labels=False)
    model = create_model().fit(table, target)
    explainer, results = Explainer(model, table, threads=1), []
    scale = 0.1 if seed % 2 else 1.0
    thresholds = scale * rng.choice(np.arange(-1, 10) / 2, 3)
    listed = [*thresholds, *np.nextafter(thresholds, -np.inf), *np.float32(thresholds).tolist()]
    for _ in range(rule_count):
        adverse = (
            int(rng.integers(class_count)) if class_count else rng.choice(["high", "low"]).item()
        )
        sign = -1 if adverse == "low" else 1

        def predict(rows, adverse=adverse):
            return model.predict_proba(rows)[:, adverse] if class_count else model.predict(rows)

        # A cutoff at a row's own prediction makes ties, unless its last digit depends on the batch.
        cutoff = float(
            np.quantile(predict(table), 0.5 - sign * rng.uniform(0, 0.5), method="lower")
        )
        cutoff += 1e-9 * any(word in name for word in ("logistic", "splines", "soft"))
        constraints = [None, None, "up", "down", sorted(set(map(float, listed)))]
        changeable = {column: constraints[rng.integers(5)] for column in NUMBERS} | {"level": None}
        del changeable[rng.choice(list(changeable))]
        options = {"changeable": changeable, "max_changes": int(rng.choice([1, 2, 3, 3]))}

        def is_approved(rows, sign=sign, cutoff=cutoff):
            return predict(rows) < cutoff if sign > 0 else predict(rows) > cutoff

        # Only a declined row is searched, so those are far likelier to be drawn.
        rows = table.sample(row_count, weights=np.where(is_approved(table), 1, 9), random_state=rng)
        result = explainer.recourse(rows, adverse=adverse, cutoff=cutoff, **options)
        assert_matches_enumeration(result, is_approved, table, rows, **options)
        results.append(result)
    return results
