"""The `data` of a statsmodels model that has a formula, and no longer has its training rows.

Stored bundles name this module and `FormulaData`, so neither may be renamed.
"""

import pickle
from collections.abc import Collection
from importlib import import_module
from io import BytesIO
from types import ModuleType
from typing import Any

from statsmodels.base.data import PandasData  # type: ignore[import-untyped]

from whyso.models.adapters.introspection import get_package
from whyso.runtime.version import parse_version

# The attribute of a model's `data` that holds the spec.
_VERSION = parse_version(import_module("statsmodels").__version__)
SPEC_NAME = "model_spec" if _VERSION >= (0, 15) else "design_info"


class FormulaData(PandasData):
    """Pickles its spec, which statsmodels would instead fit again to the training rows.

    The spec has the formula's learned state: levels, contrasts, means and knots.
    """

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {SPEC_NAME: dump_spec(vars(self)[SPEC_NAME], self.frame.columns)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state | {SPEC_NAME: pickle.loads(state[SPEC_NAME])})


def dump_spec(spec: Any, column_names: Collection[str]) -> bytes:
    """Return the pickle of a patsy `DesignInfo` or a formulaic `ModelSpec`."""
    _SpecPickler(buffer := BytesIO(), column_names).dump(spec)
    return buffer.getvalue()


class _SpecPickler(pickle.Pickler):
    """Pickles patsy's objects, which refuse that, by their attributes, and modules by name."""

    def __init__(self, file: BytesIO, column_names: Collection[str]) -> None:
        super().__init__(file)
        self._column_names = column_names

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return import_module, (value.__name__,)
        if get_package(type(value)) != "patsy":
            return NotImplemented
        if type(value).__name__ != "EvalEnvironment":
            return object.__new__, (type(value),), vars(value)
        # A column hides the caller's variable of its name, which may hold the training values.
        # A stateful transform, such as `center`, is called through its fitted object instead.
        variables = {
            name: variable
            for namespace in reversed(value._namespaces)
            for name, variable in namespace.items()
            if name not in self._column_names
            and not hasattr(variable, "__patsy_stateful_transform__")
        }
        return type(value), ([variables], value.flags)
