"""The options that name groups for fair lending, and their values in the files."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from whyso.cli import options as shared
from whyso.cli.explaining import ExplainerOptions, match_adverse

if TYPE_CHECKING:
    import pandas as pd

    from whyso.explainer import Explainer
    from whyso.io.side_columns import SideColumns


class GroupColumn(NamedTuple):
    name: str
    edges: tuple[float, ...]  # at which its numbers are cut; none for labels and probabilities


def parse_group_columns(text: str) -> tuple[GroupColumn, ...]:
    """Return the columns of a text such as `sex,age:25:62`. Trailing numbers are edges."""
    columns = []
    for name in shared.split_commas(text):
        edges: list[float] = []
        while ":" in name:
            stem, _, last = name.rpartition(":")
            try:
                edges.append(float(last))
            except ValueError:
                break
            name = stem
        columns.append(GroupColumn(name, tuple(sorted(set(edges)))))
    return tuple(columns)


_HELP = "Join columns with commas to intersect them, or for probabilities; age:62 cuts at 62."
GROUP_OPTION = click.option(
    "--by", type=parse_group_columns, required=True, metavar="COLUMNS", help=f"The groups. {_HELP}"
)
PROTECTED_OPTION = click.option(
    "--protected",
    type=parse_group_columns,
    multiple=True,
    metavar="COLUMNS",
    help=f"Add a fair-lending section on this. Repeat for more. {_HELP}",
)
BASELINE_OPTION = click.option(
    "--baseline", metavar="GROUP", help="The group that the others are compared with."
)


def create_side_columns(
    subject: ExplainerOptions,
    by: Sequence[str],
    protected: Sequence[Sequence[GroupColumn]],
    option: str,
) -> SideColumns:
    """Return the reader of the weights, of `by`, and of the `protected` columns of `option`."""
    from whyso.io.side_columns import SideColumns

    names = {column.name: option for columns in protected for column in columns}
    return SideColumns(by, subject.weights, subject.holdout_weights, names)


def read_groups(
    explainer: Explainer, side: SideColumns, columns: Sequence[GroupColumn], option: str
) -> dict[str, pd.DataFrame]:
    """Return the values of `columns` by sample, as `group_gap` takes them."""
    import pandas as pd

    from whyso.decisions.group_gap.membership import cut_numbers
    from whyso.decisions.sample_columns import get_sample_tables
    from whyso.io.names import NameMatcher, match_label
    from whyso.methods.special_values import find_special_values

    frames = {}
    for sample, table in get_sample_tables(explainer._context).items():
        values: dict[Hashable, Any] = {}
        for text, edges in columns:
            name: Hashable = text
            codes = None
            if side.protected and NameMatcher(table.names).find_name(text) is None:
                series = side.protected[sample][text]
            else:
                name = match_label(text, table.names, option)
                series = table.select([index := table.names.index(name)]).to_pandas().iloc[:, 0]
                codes = find_special_values(explainer._context, index) if edges else None
            if edges and not pd.api.types.is_numeric_dtype(series):
                raise ValueError(f"{option} cuts {text!r} at {edges[0]:g}, but it is not numeric.")
            values[name] = cut_numbers(series, edges, codes) if edges else series.array
        frames[sample] = pd.DataFrame(values, table.index)
    return frames


def create_group_arguments(
    subject: ExplainerOptions, by: Sequence[GroupColumn], options: dict[str, Any]
) -> tuple[Explainer, dict[str, Any]]:
    """Return the Explainer, and `by` and `options` with their classes and groups matched."""
    from whyso.decisions.group_gap.membership import resolve_membership
    from whyso.io.names import match_label

    arguments = shared.omit_unset(options)
    shared.validate_rule_options()
    side = create_side_columns(subject, (), [by], "--by")
    explainer = subject.create_explainer(side)[0]
    context, arguments["by"] = explainer._context, read_groups(explainer, side, by, "--by")
    if "adverse" in arguments:
        arguments["adverse"] = match_adverse(arguments["adverse"], explainer)
    names = resolve_membership(context, arguments["by"], "--by").names
    for key in arguments.keys() & {"baseline", "group"}:
        arguments[key] = match_label(arguments[key], names, f"--{key}")
    return explainer, arguments
