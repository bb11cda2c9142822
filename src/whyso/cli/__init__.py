"""The `whyso` command. Each subcommand parses its options, calls the library and prints."""

from __future__ import annotations

import atexit
import gc
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click
from click.types import FuncParamType

from whyso.runtime.version import VERSION

# Each is a module here with a `command`, which imports the library only when it runs.
COMMANDS = (
    "demo",
    "report",
    "explain",
    "bundle",
    "audit",
    "prove",
    "repair",
    "recourse",
    "performance",
    "gap",
    "alternatives",
    "compare",
    "monitor",
    "serve",
    "study",
    "trials",
)

MAX_MESSAGE_LENGTH = 700
_TRACEBACK_KEY = "whyso.traceback"  # in the context's `meta`


def _store_traceback_flag(ctx: click.Context, _: click.Parameter, is_set: bool) -> None:
    if is_set:
        ctx.meta[_TRACEBACK_KEY] = True


_traceback_option = click.option(
    "--traceback",
    is_flag=True,
    expose_value=False,
    callback=_store_traceback_flag,
    help="Show the traceback of an error.",
)


def _format_error(error: Exception) -> str:
    """Return the error's message on one line, with its type if that is an unexpected one."""
    text = str(error)
    if isinstance(error, OSError) and error.strerror:
        text = ": ".join(str(part) for part in (error.filename, error.strerror) if part)
    text = " ".join(text.partition("Stack trace:")[0].split())  # XGBoost appends its own
    if len(text) > MAX_MESSAGE_LENGTH:
        text = text[:MAX_MESSAGE_LENGTH] + "..."
    if isinstance(error, ValueError | TypeError | OSError | ImportError) and text:
        return text
    return f"{type(error).__name__}: {text or 'no details'}\nPass --traceback to see where."


@contextmanager
def _translate_errors(ctx: click.Context) -> Iterator[None]:
    """Convert any exception to a `ClickException` of one or two lines."""
    try:
        yield
    except click.UsageError as error:
        # Older releases of click report only the value when an option's parser raises ValueError.
        parser = getattr(getattr(error, "param", None), "type", None)
        if isinstance(parser, FuncParamType) and isinstance(error.__context__, ValueError):
            error.message = str(error.__context__)  # type: ignore[misc]
        message = " ".join(error.format_message().split())
        short = click.ClickException(f"{message}\nSee '{(error.ctx or ctx).command_path} --help'.")
        short.exit_code = error.exit_code  # type: ignore[misc]
        raise short from error
    except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
        raise
    except Exception as error:
        if ctx.meta.get(_TRACEBACK_KEY):
            raise
        raise click.ClickException(_format_error(error)) from error


@contextmanager
def _handle_sigterm() -> Iterator[None]:
    """Raise SystemExit on SIGTERM, so that unfinished output is removed as it is on Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


class _LazyGroup(click.Group):
    """Imports each command on use, and prints every error as a line or two on standard error."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        has_option = any(option.name == "traceback" for option in command.params)
        return command if has_option else _traceback_option(command)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _translate_errors(ctx):
            return super().parse_args(ctx, args or ["--help"])

    def invoke(self, ctx: click.Context) -> Any:
        with _translate_errors(ctx), _handle_sigterm():
            return super().invoke(ctx)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, message="whyso %(version)s")
@_traceback_option
def main() -> None:
    """Explain a tabular model, in a report that anyone can read."""
    atexit.register(gc.freeze)  # skips the final garbage collection of every library's objects
