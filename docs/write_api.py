"""Write api.md from the docstrings. Run it after changing a public signature or docstring."""

import inspect
import re
import textwrap
from importlib import import_module
from pathlib import Path

import whyso
from whyso import datasets, scale
from whyso.default_model import default_explainer
from whyso.experiments.trials import Trials
from whyso.io import ReadOptions
from whyso.models.files import load_model_file, save_model_file
from whyso.results.result import Result
from whyso.scale.monitoring import monitor_file
from whyso.scale.streaming import explain_file

OUTPUT_PATH = Path(__file__).with_name("api.md")
HEADER = """# API reference

`python docs/write_api.py` writes this page from the docstrings. The examples use `ex`, `model`, `X`
and `y` from the [README](../README.md).
"""
SECTION_HEADING = re.compile(r"^(Args|Attributes|Returns|Yields|Raises|Examples?):\n", re.MULTILINE)


def iter_public_calls():
    """Yield the name and object of each public function and `Explainer` method."""
    yield "whyso.Explainer", whyso.Explainer
    methods = vars(whyso.Explainer).items()
    public = [(name, call) for name, call in methods if not name.startswith("_")]
    yield from ((f"ex.{name}", call) for name, call in public if inspect.isfunction(call))
    yield "whyso.ReasonPolicy", whyso.ReasonPolicy
    functions = (name for name in whyso.__all__ if name.islower())
    yield from ((f"whyso.{name}", getattr(whyso, name)) for name in functions)
    yield from ((f"whyso.scale.{name}", getattr(scale, name)) for name in scale.__all__)
    for call in explain_file, monitor_file, default_explainer, load_model_file, save_model_file:
        yield f"{call.__module__}.{call.__name__}", call
    yield "whyso.io.ReadOptions", ReadOptions
    yield "whyso.experiments.trials.Trials.open", Trials.open
    for load in datasets.load_census, datasets.load_ames, datasets.make_loans:
        yield f"whyso.datasets.{load.__name__}", load


def find_result_classes():
    """Return the result classes whose docstrings list their attributes, sorted by name."""
    package = Path(whyso.__file__).parent
    for path in package.rglob("*.py"):
        if path.stem.endswith(("result", "surrogate")):
            import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
    classes, stack = {whyso.Audit, whyso.Finding}, [Result]
    while stack:
        subclasses = stack.pop().__subclasses__()
        classes.update(subclasses)
        stack += subclasses
    documented = (cls for cls in classes if "Attributes:" in (cls.__doc__ or ""))
    return sorted(documented, key=lambda cls: cls.__name__)


def format_signature(call):
    """Return the signature without annotations, which the docstring gives in words."""
    parameters = inspect.signature(call).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def format_section(heading, body):
    """Return one section of a Google-style docstring as Markdown."""
    body = textwrap.dedent(body).strip()
    if heading.startswith("Example"):
        return "```pycon\n" + re.sub(r" *# doctest: .*", "", body) + "\n```"
    if heading in ("Returns", "Yields"):
        return f"**{heading}:** {body}"

    def format_names(match):
        return "- " + ", ".join(f"`{name}`" for name in match[1].split(", ")) + ":"

    items = re.sub(r"^([*\w]+(?:, \w+)*):", format_names, body, flags=re.MULTILINE)
    return f"**{heading}:**\n\n" + items.replace("\n    ", "\n  ")


def format_entry(name, item, level=2, has_signature=True):
    """Return the Markdown of one function, method or class."""
    summary, *sections = SECTION_HEADING.split(inspect.getdoc(item))
    parts = [f"{'#' * level} `{name}`"]
    parts += [f"`{name}{format_signature(item)}`"] if has_signature else []
    parts += [summary.strip(), *map(format_section, sections[::2], sections[1::2])]
    return "\n\n".join(parts) + "\n"


def render_page():
    """Return api.md. A result's methods are public if their docstrings have an example."""
    entries = [HEADER, *(format_entry(name, call) for name, call in iter_public_calls())]
    for cls in find_result_classes():
        entries.append(format_entry(cls.__name__, cls, has_signature=False))
        for name, method in vars(cls).items():
            if inspect.isfunction(method) and ">>>" in (method.__doc__ or ""):
                entries.append(format_entry(f"{cls.__name__}.{name}", method, level=3))
    return "\n".join(entries)


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_page(), encoding="utf-8")
