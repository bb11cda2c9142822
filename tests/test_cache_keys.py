"""A context has one cache, so two computations with one key would return each other's values."""

import ast
from collections import Counter
from pathlib import Path

import whyso


def test_each_cache_key_is_declared_once():
    """A key with parameters never equals one without, so those two may share a name."""
    counts = Counter(
        (ast.unparse(node.args[0]), len(node.args) > 1)
        for path in Path(whyso.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "CacheKey"
    )
    assert counts and [key for key, count in counts.items() if count > 1] == []
