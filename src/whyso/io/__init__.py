"""Reading and writing table files.

`table_file` opens any of `formats` and yields raw rows, without the totals that `summary_rows`
finds. `frame_parser` converts them to a DataFrame, with a parser from `columns` for each column.
`model_columns` derives the schema that those parsers follow from a fitted model.
"""

from whyso.io.read_options import ReadOptions

__all__ = ["ReadOptions"]
