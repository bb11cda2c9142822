"""Writing the suites' results into docs/benchmarks.md, between each suite's pair of comments."""

import re
from pathlib import Path

PAGE_PATH = Path(__file__).parent.parent / "docs" / "benchmarks.md"
ENVIRONMENT = "environment"
NOT_MEASURED = "Not measured in this environment."
_BLOCK = re.compile(r"<!-- (\w+) -->\n(.*?)<!-- /\1 -->", re.DOTALL)
_HEADER = ["| Work | whyso | Peer | Ratio | Target |", "|---|---|---|---|---|"]


def format_figure(value, digit_count=3):
    """Return `value` with so many significant digits, and no exponent."""
    rounded = float(f"{value:.{digit_count}g}")
    return f"{rounded:,.10f}".rstrip("0").rstrip(".")


def format_row(row):
    """Return the Markdown of a row from `timing.create_row`."""
    whyso_cost, peer_cost = (
        f"{format_figure(row[key])} {row['unit']}" for key in ("whyso", "peer")
    )
    target = ""
    if (target_ratio := row["target_ratio"]) is not None:
        target = f"{format_figure(target_ratio, 2)}×" + " **missed**" * int(
            row["ratio"] < target_ratio
        )
    cells = [
        row["name"],
        whyso_cost,
        f"{peer_cost}, {row['peer_name']}",
        f"{format_figure(row['ratio'], 3 if row['ratio'] >= 1 else 2)}×",
        target,
    ]
    return f"| {' | '.join(cells)} |"


def iter_markdown_lines(results):
    """Yield the lines of a suite's block. A result is a row, or a line that is already Markdown."""
    for index, result in enumerate(results):
        if isinstance(result, str):
            yield result
        else:
            yield from _HEADER if index == 0 else []
            yield format_row(result)


def read_blocks(page):
    """Return the text of each block, by name."""
    return {match[1]: match[2].strip() for match in _BLOCK.finditer(page)}


def replace_block(page, suite, text, environment):
    """Return `page` with the suite's block replaced.

    The page states one environment, so a different `environment` clears every other block.
    """
    blocks = read_blocks(page)
    if suite not in blocks:
        raise ValueError(f"{PAGE_PATH.name} has no <!-- {suite} --> block.")
    if blocks[ENVIRONMENT] != environment:
        blocks = dict.fromkeys(blocks, NOT_MEASURED)
    blocks |= {ENVIRONMENT: environment, suite: text}
    return _BLOCK.sub(lambda m: f"<!-- {m[1]} -->\n\n{blocks[m[1]]}\n\n<!-- /{m[1]} -->", page)
