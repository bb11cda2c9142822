"""Restricts pickles to transport between equal versions of whyso.

Pickles name this module, `check_version` and `create_instance`, so those must never be renamed.
"""

from __future__ import annotations

from typing import Any, Self

from whyso.runtime.version import VERSION

_UNVERSIONED_ADVICE = (
    "Open a result that whyso 0.1.0 pickled with `whyso.load_result(path, trust_pickle=True)`, and "
    "store it with `whyso.save_result`. An Explainer must be created again from its model and data."
)
_CHECKED_FLAG = "_is_version_checked"  # pickles of 0.1.0 bypass `create_instance`, which sets it


class PickleVersionError(ValueError):
    """Another version of whyso wrote the pickle."""


class VersionedPickle:
    """A mixin whose pickles check whyso's version before they import the object's class."""

    def __reduce__(self) -> tuple[Any, ...]:
        return create_instance, (_VersionCheck(), type(self)), self.__getstate__()

    def __setstate__(self, state: Any) -> None:
        if not vars(self).pop(_CHECKED_FLAG, False):
            raise PickleVersionError(
                f"This {type(self).__name__} was pickled by whyso 0.1.0, and this is whyso "
                f"{VERSION}. {_UNVERSIONED_ADVICE}"
            )
        vars(self).update(state)


class UnmigratedPickle(VersionedPickle):
    """Refuses a pickle of 0.1.0 before its content loads, which could fail with any error."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        if not args and not kwargs and cls.__module__.startswith("whyso."):
            raise TypeError(
                f"`{cls.__name__}` needs arguments. If a pickle is being loaded, whyso 0.1.0 wrote "
                f"it, and this is whyso {VERSION}. {_UNVERSIONED_ADVICE}"
            )
        return super().__new__(cls)


class _VersionCheck:
    def __reduce__(self) -> tuple[Any, ...]:
        return check_version, (VERSION,)


def check_version(version: str) -> None:
    """Raise `PickleVersionError` unless `version` is the running one."""
    if version != VERSION:
        raise PickleVersionError(
            f"This object was pickled by whyso {version}, and this is whyso {VERSION}. Pickles "
            f"only pass between equal versions. Load it with whyso {version}, and store results "
            "with `whyso.save_result`, whose files later versions open."
        )


def create_instance(_version_check: object, cls: type) -> Any:
    """Return an empty instance. Unpickling the first argument has checked the version."""
    instance: Any = object.__new__(cls)
    vars(instance)[_CHECKED_FLAG] = True
    return instance
