"""Imports run downward only, with no cycle."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import whyso

LAYERS = [
    {"__init__", "__main__"},
    {"cli"},
    {"scale", "demo"},
    {"default_model"},
    {"explainer"},
    {"storage", "server"},
    {"experiments"},
    {"report"},
    {"studies", "monitoring"},
    *({name} for name in ("audit", "validation", "decisions", "diagnostics", "methods")),
    *({name} for name in ("results", "evaluation", "io", "models", "plots", "stats", "kernels")),
    {"datasets"},
    {"data"},
    {"runtime"},
    {"text"},
]
ROOT = Path(whyso.__file__).parent
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def find_imported_names(path):
    """Yield each dotted name from whyso, also those imported in functions or for type checking."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        names = [alias.name for alias in getattr(node, "names", []) if isinstance(alias, ast.alias)]
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [f"{node.module}.{name}" for name in names]
        yield from (name for name in names if name.startswith("whyso."))


@pytest.mark.parametrize("layer", sorted(DEPTH))
def test_a_layer_imports_only_those_below_it(layer):
    files = [*ROOT.glob(f"{layer}.py"), *ROOT.glob(f"{layer}/**/*.py")]
    assert files
    for path in files:
        imported = {name.split(".")[1] for name in find_imported_names(path)}
        assert {name for name in imported if DEPTH.get(name, 99) <= DEPTH[layer]} <= {layer}, path


def test_no_modules_import_each_other_in_a_cycle():
    paths = {}
    for path in ROOT.rglob("*.py"):
        parts = path.relative_to(ROOT.parent).with_suffix("").parts
        paths[".".join(parts).removesuffix(".__init__")] = path
    graph = {
        module: {n if n in paths else n.rpartition(".")[0] for n in find_imported_names(path)}
        for module, path in paths.items()
    }
    assert set(TopologicalSorter(graph).static_order()) == set(paths)  # or raises CycleError


def test_every_module_has_a_layer():
    assert {
        p.stem for p in ROOT.iterdir() if p.suffix == ".py" or (p / "__init__.py").exists()
    } == set(DEPTH)
