"""The benchmark command writes the tables of its page, and every suite has a block there."""

import runpy

import pytest
from manual import PAGES, ROOT

PAGE = runpy.run_path(str(ROOT / "benchmarks" / "page.py"))
TEXT = "a\n<!-- environment -->\nold\n<!-- /environment -->\n<!-- x -->\n1\n<!-- /x -->\nb\n"
TEXT += "<!-- y -->\n2\n<!-- /y -->\n"


def test_every_suite_has_a_block_and_every_table_is_in_one():
    text = PAGES["benchmarks.md"].read_text("utf-8")
    sources = {path.stem: path.read_text("utf-8") for path in ROOT.glob("benchmarks/*.py")}
    suites = {name for name, source in sources.items() if "def run_benchmarks(" in source}
    blocks = PAGE["read_blocks"](text)
    assert blocks.keys() == suites | {"environment"}
    assert text.count("|---") == sum(block.count("|---") for block in blocks.values())


@pytest.mark.parametrize(("environment", "other"), [("old", "2"), ("new", PAGE["NOT_MEASURED"])])
def test_other_blocks_are_kept_only_in_the_same_environment(environment, other):
    text = PAGE["replace_block"](TEXT, "x", r"3 \1", environment)
    assert PAGE["read_blocks"](text) == {"environment": environment, "x": r"3 \1", "y": other}
    assert text.startswith("a\n") and "\nb\n" in text


@pytest.mark.parametrize(
    ("target_ratio", "expected"), [(2, "2×"), (10, "10× **missed**"), (None, "")]
)
def test_a_row_states_its_miss(target_ratio, expected):
    row = {"name": "n", "whyso": 0.000512, "peer": 1200.0, "peer_name": "p", "unit": "s"}
    line = PAGE["format_row"](row | {"ratio": 2.5, "target_ratio": target_ratio})
    assert line == f"| n | 0.000512 s | 1,200 s, p | 2.5× | {expected} |"
