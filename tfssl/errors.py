"""Errors that the user can correct."""

import contextlib
import importlib
from collections.abc import Iterator, Mapping
from types import ModuleType

_MAX_REASON_LENGTH = 400


class UserError(ValueError):
    """Invalid data or settings. The message names the parameter, the value received and the remedy.

    Parameters are written in backticks, as `name` or `name=value`. The CLI shows them as its flags.
    """


def get_registered[T](kind: str, name: str, registry: Mapping[str, T]) -> T:
    """Returns `registry[name]`, or raises a `UserError` that lists the valid names of this `kind`."""
    if name not in registry:
        raise UserError(f"Unknown {kind} {name!r}. Choose one of: {', '.join(registry)}.")
    return registry[name]


def format_install_hint(extra: str) -> str:
    """Returns the instruction that installs an optional dependency group."""
    return f"run pip install '.[{extra}]' in your clone of tfssl"


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or raises a `UserError` that names the `extra` that provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(f"Cannot import {module} ({error}). To install it, {format_install_hint(extra)}.") from error


@contextlib.contextmanager
def wrap_download_errors(kind: str, name: str) -> Iterator[None]:
    """Converts any failure to download or load the `kind` of resource called `name` into a `UserError`."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # Model hubs and their HTTP clients raise many unrelated exception types.
        reason = " ".join(str(error.__cause__ or error).split())[:_MAX_REASON_LENGTH]
        raise UserError(f"Cannot load {kind} {name}: {reason}\nCheck its name and the connection.") from error
