"""The manual's code runs, its links resolve, and the API reference is current."""

import re
import runpy
from collections import Counter
from functools import cache
from importlib import import_module

import click
import pytest
from library_versions import requires
from manual import (
    NEEDS_CLUSTER,
    PAGES,
    ROOT,
    WORKED_EXAMPLE,
    create_readme_namespace,
    read_code_blocks,
)

from whyso.cli import COMMANDS

API_WRITER = runpy.run_path(str(ROOT / "docs" / "write_api.py"))


@requires("sklearn", "1.6")
@pytest.mark.parametrize("name", sorted(filter(read_code_blocks, PAGES.keys() - {WORKED_EXAMPLE})))
def test_code_blocks_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {} if name == "README.md" else dict(create_readme_namespace())
    for block in read_code_blocks(name):
        if not NEEDS_CLUSTER.search(block):
            exec(compile(block, name, "exec"), namespace)


def read_prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


@cache
def list_anchors(page):
    """Return the anchors of a page's headings, as GitHub generates them."""
    counts, anchors = Counter(), set()
    for heading in re.findall(r"^#+ +(.+)", read_prose(page), re.MULTILINE):
        slug = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        anchors.add(f"{slug}-{counts[slug]}" if counts[slug] else slug)
        counts[slug] += 1
    return anchors


def test_links_resolve_and_the_readme_lists_every_page():
    linked = set()
    for page in PAGES.values():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_prose(page)):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            assert not anchor or anchor in list_anchors(path), f"{page.name}: {target}#{anchor}"
            if page.name == "README.md":
                linked.add(path.name)
    assert set(PAGES) - linked <= {"README.md"}


def test_command_line_page_names_exactly_the_commands_options():
    text = PAGES["command-line.md"].read_text("utf-8")
    documented = set(re.findall(r"--[a-z][a-z-]*", text)) - {"--help", "--version", "--traceback"}
    spellings = [
        {*option.opts, *option.secondary_opts}
        for name in COMMANDS
        for option in import_module(f"whyso.cli.{name}").command.params
        if isinstance(option, click.Option) and option.name != "traceback"
    ]
    assert documented - set().union(*spellings) == set()
    # compare.md gives the rule for `compare`'s options of one model, such as --champion-offset.
    undocumented = [min(flags) for flags in spellings if not flags & documented]
    assert [f for f in undocumented if not f.startswith(("--champion-", "--challenger-"))] == []


def test_api_reference_matches_the_docstrings():
    current = API_WRITER["render_page"]()
    assert PAGES["api.md"].read_text(encoding="utf-8") == current, "Run docs/write_api.py."
