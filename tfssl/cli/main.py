"""The entry point of the CLI. It imports TensorFlow only after the flags are parsed."""

import argparse
import functools
import importlib
import logging
import os
import re
import signal
import sys
from collections.abc import Callable, Collection

from absl import app
from absl import logging as absl_logging

from tfssl.cli.parser import parse_arguments
from tfssl.errors import UserError

_USER_ERROR_STATUS = 2
_SIGNAL_STATUS_OFFSET = 128
_PARAMETER_PATTERN = re.compile(r"`([a-z][\w.]*)(=[^`]*)?`")


def main() -> None:
    """Runs the command in `sys.argv`, and exits with its status."""
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    app.run(run_command, flags_parser=parse_arguments)


def run_command(arguments: argparse.Namespace) -> int:
    """Runs a parsed command, and returns the exit status."""
    translate = functools.partial(rewrite_parameters_as_flags, flag_names=vars(arguments).keys())
    _configure_logging(translate)
    try:
        _import_handlers()[arguments.command](arguments)
    except BrokenPipeError:
        return 0
    except (UserError, OSError) as error:
        print(f"tfssl: {translate(str(error))}", file=sys.stderr)
        return _USER_ERROR_STATUS
    except KeyboardInterrupt as interrupt:
        reason = str(interrupt) or "interrupted"
        print(f"\ntfssl: {reason}. To resume a run, repeat its command with its --output.", file=sys.stderr)
        return _SIGNAL_STATUS_OFFSET + getattr(interrupt, "signal_number", signal.SIGINT)
    return 0


def rewrite_parameters_as_flags(message: str, flag_names: Collection[str]) -> str:
    """Rewrites `name` and `name=value` in a library message as the flags that set them."""

    def replace_parameter(match: re.Match[str]) -> str:
        name, assignment = match.groups(default="")
        if name in flag_names:
            return f"--{name}{assignment}"
        if assignment and "set" in flag_names:
            return f"--set={name}{assignment}"
        return match[0]

    return _PARAMETER_PATTERN.sub(replace_parameter, message)


class _TranslatingFormatter(logging.Formatter):
    def __init__(self, translate: Callable[[str], str]) -> None:
        super().__init__()
        self._translate = translate

    def format(self, record: logging.LogRecord) -> str:
        return self._translate(super().format(record))


def _configure_logging(translate: Callable[[str], str]) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_TranslatingFormatter(translate))
    logger = logging.getLogger("tfssl")
    logger.handlers = [handler]
    logger.propagate = False
    logger.setLevel(logging.INFO)


def _import_handlers() -> dict[str, Callable[[argparse.Namespace], None]]:
    """Discards standard error meanwhile, because TensorFlow prints a banner on import that no setting disables."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    absl_logging.set_verbosity(absl_logging.ERROR)
    logging.getLogger("tensorflow").addFilter(lambda record: record.levelno >= logging.ERROR)
    original_stderr = os.dup(2)
    try:
        with open(os.devnull, "w") as null_device:
            os.dup2(null_device.fileno(), 2)
        return importlib.import_module("tfssl.cli.commands").HANDLERS
    finally:
        os.dup2(original_stderr, 2)
        os.close(original_stderr)
