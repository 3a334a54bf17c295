"""The command line. Commands import their work when they run, so that `--help` is instant."""

import contextlib
import errno
import gc
import importlib
import logging
import os
import sys

import typer

from burnish import __version__
from burnish.runtime.errors import BurnishError

COMMANDS = (
    "init",
    "check",
    "compile",
    "run",
    "eval",
    "ablate",
    "report",
    "export",
    "serve",
    "calibrate",
    "bench",
    "ab",
    "worker",
    "train",
)

app = typer.Typer(
    help="Compile a task into the cheapest prompt program that measurably does it well.",
    epilog="Exit codes: 0 done, 1 under --fail-under, 2 bad input, 3 paused and resumable, 130 interrupted.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for name in COMMANDS:
    app.command()(getattr(importlib.import_module(f"burnish.commands.{name}"), name))


@app.callback(invoke_without_command=True)
def _options(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    if version:
        print(f"burnish {__version__}")


class _Notes(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._stream = sys.stderr

    def emit(self, record: logging.LogRecord) -> None:
        print(
            ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(),
            file=self._stream,
        )


def _run() -> int:
    try:
        app(prog_name="burnish")
    except (SystemExit, KeyboardInterrupt) as stop:
        code = stop.code or 0 if isinstance(stop, SystemExit) else 130
        if code == 130:
            print("Interrupted. Finished calls are kept; run the same command again to resume.", file=sys.stderr)
        if isinstance(code, int):
            return code
        print(f"Error: {code}", file=sys.stderr)  # the task's own code called sys.exit with a message
        return 2
    except BurnishError as error:
        print(f"{'Paused' if error.exit_code == 3 else 'Error'}: {error}", file=sys.stderr)
        return error.exit_code
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            print(
                f"Paused: the disk is full ({error.strerror}). Free some space, and run the same command again.",
                file=sys.stderr,
            )
            return 3
        print(
            f"Error: {error.filename or 'a file'}: {error.strerror or error}. Check the path and its permissions.",
            file=sys.stderr,
        )
        return 2
    return 0


def _run_with_private_stdout() -> int:
    """Only a command's results reach standard output. Child processes, C code and exit handlers get standard error."""
    if sys.stdout is None or sys.stderr is None:  # closed by the caller
        return _run()
    results = sys.stdout = os.fdopen(os.dup(1), "w", 1, sys.stdout.encoding, sys.stdout.errors)
    os.dup2(2, 1)
    try:
        return _run()
    finally:
        sys.stdout = sys.stderr
        with contextlib.suppress(OSError):  # each line is flushed, so a closed pipe or a full disk has been met already
            results.close()


def main() -> None:
    log = logging.getLogger("burnish")
    log.addHandler(_Notes())
    log.setLevel(logging.INFO)
    log.propagate = False
    # Imports make most of the objects here, and all of them last: the default threshold scans them again and again.
    gc.set_threshold(50_000)
    code = _run_with_private_stdout()
    gc.freeze()  # spares the scan at exit
    if "xllamacpp" in sys.modules:  # its server threads may be mid-call, and would hold up or crash an orderly exit
        sys.stderr.flush()
        os._exit(code)
    sys.exit(code)
