"""Which names and values a drift result may put in its findings and on its page."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from whyso.data.identifiers import mask_label


@dataclass(frozen=True)
class Disclosure:
    """The decisions of the report's privacy filter, which a result keeps without the model.

    Attributes:
        masked_names: A neutral name for each column whose own name holds an identifier's value.
        public_columns: The indices of the columns whose values may be shown.
        min_group_rows: The number of rows from which a value or a period may be described.
    """

    masked_names: Mapping[Hashable, str]
    public_columns: frozenset[int]
    min_group_rows: int

    def mask_label(self, name: Hashable, label: str) -> str:
        return mask_label(self.masked_names, name, label)
