"""A default gradient-boosting model of a table, for users who have no model."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from whyso.data.arrays import Ints
from whyso.data.identifiers.entities import MIN_ENTITY_COUNT
from whyso.default_model.expectations import Expectations, impose_expectations
from whyso.default_model.holdout import choose_holdout, hold_out_entities
from whyso.default_model.preparation import BAD, MIN_ROWS, prepare_table
from whyso.evaluation import estimators
from whyso.explainer import Explainer
from whyso.io.names import NameMatcher
from whyso.models.outputs import find_output_index
from whyso.runtime.threads import resolve_thread_count
from whyso.text.format import format_count

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

SHALLOW_DEPTH = 2
MIN_DEPTH_GAIN = 0.01  # of the validation loss, by which deeper trees must be better
MIN_EARLY_STOPPING_ROWS = 500
VALIDATION_FRACTION = 0.2  # of the training rows, to choose the number of rounds in a panel
ENTITY_INDEX_NAME = "entity_id"


def default_explainer(
    frame: pd.DataFrame,
    target_column: Hashable,
    *,
    bad: Any = None,
    good: Any = None,
    time_column: Hashable | None = None,
    holdout_start: Any = None,
    entity_column: Hashable | None = None,
    output: Hashable | None = None,
    expect: Expectations | None = None,
    seed: int = 0,
    threads: int | None = None,
    **options: Any,
) -> tuple[Explainer, list[str]]:
    """Fit gradient boosting to three quarters of `frame`, and explain it with the rest held out.

    Args:
        frame: A pandas frame of the features and the target.
        target_column: The name of the column to predict.
        bad: The target's statuses that are the bad outcome. Its classes become "bad" and "good",
            and "bad" is explained.
        good: Those that are the good outcome; by default, all others. Given both, rows with any
            other status are left out.
        time_column: A column of dates, of text such as "Jan-2020", or of numbers such as years.
            The latest rows are held out, and the model does not use it.
        holdout_start: The first time to hold out; by default, that of the last quarter of rows.
        entity_column: A column such as a customer number. Rows that share a value are held out
            together, and the model does not use it.
        output: The class to explain, or its text as typed on a command line.
        expect: How `output` must move as each named numeric column rises, such as
            `{"dti": "up"}`. The model is fitted with those constraints, and they are proved.
        seed: The random seed of the split, the model and the Explainer.
        threads: The number of threads; by default, one for each core.
        options: Further arguments of the `Explainer`.

    Returns:
        The `Explainer`, and sentences on how the table was prepared. They name the excluded
        columns; `report` omits those names from its `notes`.

    Example:
        >>> from whyso.default_model import default_explainer
        >>> explainer, notes = default_explainer(X[:1000].assign(income=y[:1000]), "income")
    """
    if time_column is None and holdout_start is not None:
        raise ValueError("`holdout_start` needs `time_column`, the column that it is a value of.")
    if time_column is not None and entity_column is not None:
        raise ValueError("`time_column` and `entity_column` each choose the holdout. Pass one.")
    prepared = prepare_table(
        frame,
        target_column,
        bad=bad,
        good=good,
        time_column=time_column,
        entity_column=entity_column,
    )
    features, targets, entities = prepared.features, prepared.targets, prepared.entities
    if output is None and (bad is not None or good is not None):
        output = BAD
    has_classes = estimators.has_classes(targets)
    if has_classes and output is not None:
        classes = sorted(targets.unique().tolist())
        matched_class = NameMatcher(classes).find_name(str(output))
        requested_class = output if matched_class is None else matched_class
        output = classes[find_output_index(requested_class, classes)]

    is_held_out, holdout_description, split_notes = choose_holdout(
        prepared, has_classes, holdout_start, seed
    )
    if prepared.times is not None:  # the model ignores it, but performance can be split by it
        features = pd.concat([features, prepared.times], axis=1)
    X, y = features[~is_held_out], targets[~is_held_out]
    with threadpool_limits(resolve_thread_count(threads), "openmp"):
        excluded = range(column_count := prepared.features.shape[1], X.shape[1])
        model = estimators.create_boosting_pipeline(X, has_classes, seed, excluded)
        if entities is None:
            model.set_params(model__early_stopping=_can_stop_early(y, has_classes))
        else:
            _choose_round_count(model, X, y, has_classes, entities.ids[~is_held_out], seed)
        model = _choose_depth(model.fit(X, y), X, y)
    holdout = features[is_held_out], targets[is_held_out]
    if entities is not None:
        holdout = _index_by_entity(*holdout, entities.ids[is_held_out])
    options = omit_columns(options, set(frame.columns) - {*X.columns, target_column})
    explainer = Explainer(
        model, X, y, holdout=holdout, output=output, seed=seed, threads=threads, **options
    )
    model_note = (
        "No model was given, so whyso fitted gradient-boosted trees to "
        f"{format_count(len(X), 'row')} and {format_count(column_count, 'column')}, without "
        f"tuning. It held out another {format_count(int(is_held_out.sum()), 'row')}, "
        f"{holdout_description}, to judge the model."
    )
    explainer, constraint_notes = impose_expectations(explainer, expect or {})
    return explainer, [model_note, *split_notes, *prepared.notes, *constraint_notes]


def prepare_training_data(
    frame: pd.DataFrame, target_column: Hashable
) -> tuple[pd.DataFrame, pd.Series, list[str]]:
    """Return the features and targets to fit a model to, and sentences on their preparation.

    If an identifier links rows, both are indexed by entity, which keeps those rows together in
    `study`.
    """
    prepared = prepare_table(frame, target_column)
    if prepared.entities is None:
        return prepared.features, prepared.targets, prepared.notes
    features, targets = _index_by_entity(prepared.features, prepared.targets, prepared.entities.ids)
    return features, targets, prepared.notes


def omit_columns(options: dict[str, Any], names: set[Hashable]) -> dict[str, Any]:
    """Return Explainer `options` whose `labels` and `groups` leave out the columns in `names`."""
    options = dict(options)
    if isinstance(groups := options.get("groups"), Mapping):
        options["groups"] = {}
        for group, members in groups.items():
            members = [members] if isinstance(members, str) else list(members)
            kept = [member for member in members if member not in names]
            if kept or not members:
                options["groups"][group] = kept
        names = (names | set(groups)) - set(options["groups"])
    if labels := options.get("labels"):
        options["labels"] = {name: label for name, label in labels.items() if name not in names}
    return options


def _index_by_entity(
    features: pd.DataFrame, targets: pd.Series, entity_ids: Ints
) -> tuple[pd.DataFrame, pd.Series]:
    index = pd.Index(entity_ids, name=ENTITY_INDEX_NAME)
    return features.set_axis(index), targets.set_axis(index)


def _can_stop_early(y: pd.Series, has_classes: bool) -> bool:
    """Return whether there are enough rows to choose the number of rounds on a tenth of them."""
    min_class_size = y.value_counts().min() if has_classes else len(y)
    return bool(len(y) >= MIN_EARLY_STOPPING_ROWS and min_class_size >= MIN_ROWS)


def _choose_depth(model: Pipeline, X: pd.DataFrame, y: pd.Series) -> Pipeline:
    """Return the fitted `model`, or if it stopped early, a shallower one that validates as well.

    The same seed gives both the same validation rows.
    """
    from sklearn.base import clone

    if model[-1].n_iter_ == model[-1].max_iter:
        return model
    shallow = clone(model).set_params(model__max_depth=SHALLOW_DEPTH).fit(X, y)
    loss, shallow_loss = (-fitted[-1].validation_score_[-1] for fitted in (model, shallow))
    return model if loss < (1 - MIN_DEPTH_GAIN) * shallow_loss else shallow


def _choose_round_count(
    model: Pipeline, X: pd.DataFrame, y: pd.Series, has_classes: bool, entity_ids: Ints, seed: int
) -> None:
    """Set `max_iter` to the round with the lowest loss on entities that a pilot fit never saw.

    scikit-learn's own early stopping splits by row, which rewards memorising each entity.
    """
    from sklearn.base import clone

    if len(np.unique(entity_ids)) < MIN_ENTITY_COUNT:
        return
    is_validation = hold_out_entities(y, has_classes, entity_ids, VALIDATION_FRACTION, seed)
    y_true = y[is_validation].to_numpy()
    if not len(y_true):
        return
    pilot = clone(model).fit(X[~is_validation], y[~is_validation])
    inputs, booster = pilot[:-1].transform(X[is_validation]), pilot[-1]
    if has_classes:
        is_true_class = y_true[:, np.newaxis] == booster.classes_
        stages = booster.staged_predict_proba(inputs)
        losses = [-np.log(stage[is_true_class] + 1e-15).mean() for stage in stages]
    else:
        losses = [np.square(stage - y_true).mean() for stage in booster.staged_predict(inputs)]
    model.set_params(model__max_iter=int(np.argmin(losses)) + 1)
