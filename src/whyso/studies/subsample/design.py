"""The split of a table into a holdout, training samples and reference rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from whyso.data.arguments import is_real_number, validate_integer
from whyso.data.arrays import Ints
from whyso.data.identifiers.entities import Entities
from whyso.data.preparation_notes import format_entities
from whyso.stats.splitting import assign_strata, draw_stratified_order, split_by_entity
from whyso.text.format import format_list

SIZE_STEP_COUNT = 8
MIN_ROWS = 5  # in a sample, and in the holdout
MAX_HOLDOUT_ROWS = 20_000
MAX_SAMPLES = 20  # for `parts`, and for `sizes`


@dataclass(frozen=True, eq=False)
class Sample:
    """Training rows: the full sample ("whole"), a disjoint "part" of it, or a nested "size"."""

    name: str
    kind: Literal["whole", "part", "size"]
    row_indices: Ints


@dataclass(frozen=True, eq=False)
class Design:
    samples: list[Sample]  # the full sample, then the parts, then the sizes in ascending order
    holdout: Ints
    reference: Ints  # the same for every fit, so that only the training rows differ
    notes: list[str]
    holdout_entity_ids: Ints | None  # of each held-out row, if an identifier links rows


def create_design(
    targets: pd.Series,
    has_classes: bool,
    *,
    holdout: float,
    parts: int,
    sizes: Sequence[int] | None,
    max_rows: int,
    reference_rows: int,
    seed: int,
    entities: Entities | None = None,
) -> Design:
    """Return stratified samples that keep each entity together. See `study` for the options."""
    if not (is_real_number(holdout) and 0 < holdout < 1):
        raise ValueError(f"`holdout` is {holdout!r}. Pass a fraction of the rows, such as 0.2.")
    if (parts := validate_integer("parts", parts, 2)) > MAX_SAMPLES:
        raise ValueError(f"`parts` is {parts}. Pass at most {MAX_SAMPLES}.")
    max_rows = validate_integer("max_rows", max_rows, MIN_ROWS * parts)
    reference_rows = validate_integer("reference_rows", reference_rows, MIN_ROWS)

    strata, rng = assign_strata(targets, has_classes), np.random.default_rng(seed)
    row_count = len(strata)
    holdout_size = min(round(holdout * row_count), MAX_HOLDOUT_ROWS)
    if entities is None or not 0 < holdout_size < row_count:
        held_out, training = np.split(draw_stratified_order(strata, rng), [holdout_size])
    else:
        fractions = [holdout_size / row_count, 1 - holdout_size / row_count]
        held_out, training = split_by_entity(entities.ids, strata, has_classes, fractions, rng)
    held_out, training = np.sort(held_out), training[:max_rows]
    part_size = len(training) // parts
    if min(len(held_out), part_size) < MIN_ROWS:
        raise ValueError(
            f"The table has {row_count:,} rows, which leaves {len(held_out):,} to hold out and "
            f"{part_size:,} for each of {parts} parts, where {MIN_ROWS} are needed. Pass more "
            "rows, or fewer `parts`."
        )
    if entities is None:
        shuffled = training[draw_stratified_order(strata[training], rng)]
        partition = np.split(shuffled[: part_size * parts], parts)
    else:
        partition = _partition_entities(training, entities, strata, has_classes, parts, rng)
    reference = np.sort(draw_stratified_order(strata, rng)[:reference_rows])

    classes = pd.unique(targets).tolist() if has_classes else []

    def find_absent_classes(row_indices: Ints) -> list[object]:
        return [classes[k] for k in np.setdiff1d(range(len(classes)), strata[row_indices])]

    if sizes is None:
        steps = np.unique(np.arange(1, SIZE_STEP_COUNT) * len(training) // SIZE_STEP_COUNT).tolist()
        sizes = [n for n in steps if n >= MIN_ROWS and not find_absent_classes(training[:n])]
    sizes = _validate_sizes(sizes, len(training))
    samples = [
        Sample("whole", "whole", np.sort(training)),
        *(Sample(f"part {k}", "part", np.sort(part)) for k, part in enumerate(partition, 1)),
        *(Sample(f"{size:,} rows", "size", np.sort(training[:size])) for size in sizes),
    ]
    for name, row_indices in [("holdout", held_out), *((s.name, s.row_indices) for s in samples)]:
        if absent := find_absent_classes(row_indices):
            raise ValueError(
                f"`y` has too few rows of class {format_list(absent)}: the sample {name!r} gets "
                "none. Merge or drop rare classes, or use fewer and larger samples. If `y` is "
                'continuous, set `task` to "regression".'
            )
    notes, entity_ids = _describe_samples(row_count, len(held_out), samples, len(reference)), None
    if entities is not None:
        entity_ids = entities.ids[held_out]
        notes.insert(1, format_entities(entities, len(np.unique(entity_ids))))
    return Design(samples, held_out, reference, notes, entity_ids)


def _partition_entities(
    row_indices: Ints,
    entities: Entities,
    strata: Ints,
    has_classes: bool,
    part_count: int,
    rng: np.random.Generator,
) -> list[Ints]:
    """Return `part_count` parts of `row_indices`, with each entity in one part."""
    entity_ids, fractions = entities.ids[row_indices], [1 / part_count] * part_count
    parts = split_by_entity(entity_ids, strata[row_indices], has_classes, fractions, rng)
    if min(map(len, parts)) < MIN_ROWS:
        raise ValueError(
            f"The rows to fit on belong to {len(np.unique(entity_ids)):,} entities, by "
            f"{format_list(entities.key_names)}, which cannot fill {part_count} parts. Pass rows "
            "of more entities, or fewer `parts`."
        )
    return [row_indices[part] for part in parts]


def _validate_sizes(sizes: Sequence[int], full_size: int) -> list[int]:
    """Return the distinct `sizes` below `full_size`, in ascending order."""
    if np.ndim(sizes) != 1 or len(sizes) > MAX_SAMPLES:
        raise ValueError(f"`sizes` must list at most {MAX_SAMPLES} row counts.")
    sizes = sorted({validate_integer("sizes", size, MIN_ROWS) for size in sizes})
    if sizes and sizes[-1] > full_size:
        raise ValueError(
            f"`sizes` has {sizes[-1]:,}, but there are {full_size:,} rows to fit on, after "
            "`holdout` and `max_rows`. Pass smaller sizes."
        )
    return [size for size in sizes if size < full_size]


def _describe_samples(
    total: int, holdout_size: int, samples: list[Sample], reference_size: int
) -> list[str]:
    """Return sentences on how the `total` rows were split."""
    full_size = len(samples[0].row_indices)
    sizes = [len(sample.row_indices) for sample in samples if sample.kind == "part"]
    split = (
        f"Of {total:,} rows, {holdout_size:,} are held out and {full_size:,} make the whole sample."
    )
    if unused_count := total - holdout_size - full_size:
        split += f" The cap on rows leaves {unused_count:,} out of every fit."
    reference = "all" if reference_size == total else f"the same {reference_size:,} of the"
    size = f"{sizes[0]:,}" if min(sizes) == max(sizes) else f"{min(sizes):,} to {max(sizes):,}"
    return [
        split,
        f"The subsamples are {len(sizes)} disjoint, stratified parts of {size} rows each.",
        f"Every fit is explained against, and perturbed on, {reference} {total:,} rows.",
    ]
