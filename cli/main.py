"""The entry point, and the one place where failures become messages and exit statuses."""

import atexit
import contextlib
import gc
import importlib
import logging
import os
import pkgutil
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path

import click

from scanner.core.errors import ScanError, UsageError

# Every other module here holds the command of its name.
COMMANDS: dict[str, click.Command] = {
    name: getattr(importlib.import_module(f".{name}", __package__), name)
    for _, name, _ in pkgutil.iter_modules([str(Path(__file__).parent)])
    if name not in ("main", "options")
}
COMMANDS["scan"].epilog = (
    "\b\nCommands, each with its own --help (scan is the default):\n"
    + "\n".join(
        f"  {name:10}{command.get_short_help_str(68)}" for name, command in COMMANDS.items()
    )
)


def _explain(error: BaseException, resumes: bool) -> tuple[int, str]:
    match error:
        case KeyboardInterrupt() | click.Abort():
            return 130, "interrupted" + "; the same command goes on from here" * resumes
        case click.UsageError():
            return 2, f"error: {error.format_message()} (see --help)"
        case UsageError():
            return 2, f"error: {error}"
        case ScanError():
            return 1, f"error: {error}"
        case OSError() if error.filename:
            return 1, f"error: {error.filename}: {error.strerror}"
        case OSError():
            return 1, f"error: {error}"
    return 1, f"unexpected error: {error!r}; --debug shows where"


def main(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status."""
    words = list(arguments) or ["--help"]
    name = words.pop(0) if words[0] in COMMANDS else None
    logger, handler = logging.getLogger("scanner"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("tfbs-scan: %(message)s"))
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if "--quiet" in words else logging.INFO)
    try:
        if name is None and not words[0].startswith("-"):
            raise UsageError(f"no command {words[0]!r}; there are {', '.join(COMMANDS)}")
        program = f"tfbs-scan {name}" if name else "tfbs-scan"
        COMMANDS[name or "scan"].main(words, program, standalone_mode=False)
    except (Exception, KeyboardInterrupt) as error:
        if "--debug" in words:
            traceback.print_exc()
        status, message = _explain(error, resumes=name in (None, "scan", "part", "finish"))
        if "--force" in words and name in (None, "scan", "plan"):  # which would begin afresh
            message = message.replace("same command", "same command without --force")
        logger.error(message)
        return status
    finally:
        logger.removeHandler(handler)
    return 0


def run() -> None:
    # Batch systems end a job with SIGTERM; it should tidy up as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Nothing here gains from a BLAS thread on every core of a shared node.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The libraries' objects live to the end. Searching them for garbage as they are imported, and
    # again at exit, would take a quarter of a short run.
    gc.set_threshold(50_000)
    status = 0
    atexit.register(lambda: _leave_at_once(status) if status else None)  # the first runs last
    if status := main(sys.argv[1:]):
        # Abandoned chunks would complain as the libraries shut down under them.
        warnings.simplefilter("ignore")
        logging.disable()
    gc.freeze()
    sys.exit(status)


def _leave_at_once(status: int) -> None:
    """Skip Python's own teardown, which aborts if an abandoned chunk is still inside torch."""
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(status)
