"""The identifiers in a context, and the entities that link a panel's rows."""

from __future__ import annotations

from whyso.data.arrays import Ints
from whyso.data.frame_table import FrameTable
from whyso.data.identifiers import IdentifierDetector
from whyso.data.identifiers.entities import find_entities
from whyso.data.identifiers.names import IDENTIFIER_ROLES, classify_name
from whyso.data.table import Table
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey

HOLDOUT_ENTITIES_KEY = CacheKey("holdout entities")  # in a context's cache


def get_identifier_detector(context: Context) -> IdentifierDetector:
    """Return the detector of the reference rows, which the audit and the report share."""
    key = CacheKey("identifier detector")
    return context.get_cached(key, lambda: IdentifierDetector(context.reference))


def get_entity_ids(context: Context) -> Ints | None:
    """Return the entity of each evaluated row: of the holdout, or else of the reference.

    Rows share an entity if their index, or a column named like an identifier, links them. One
    customer's rows are not independent observations. Returns None if nothing links the rows.
    """
    rows = context.reference if context.holdout is None else context.holdout.rows
    return context.get_cached(HOLDOUT_ENTITIES_KEY, lambda: _find_entity_ids(rows))


def _find_entity_ids(rows: Table) -> Ints | None:
    if not isinstance(rows, FrameTable):
        return None
    named = [j for j, name in enumerate(rows.names) if classify_name(name) in IDENTIFIER_ROLES]
    entities = find_entities(IdentifierDetector(rows.select(named)))
    return None if entities is None else entities.ids
