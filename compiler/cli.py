"""The command line. Commands import their work when they run, so that `--help` is instant."""

import contextlib
import gc
import logging
import os
import sys

import typer

from burnish import __version__
from burnish.commands import compiling, judging, papers, serve, using
from burnish.runtime.errors import BurnishError
from burnish.runtime.files import DISK_FULL

app = typer.Typer(
    help="Compile a task into the cheapest prompt program that measurably does it well.",
    epilog="Exit codes: 0 done, 1 under --fail-under, 2 bad input, 3 paused and resumable, 130 interrupted.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    *(compiling.init, compiling.check, compiling.compile, using.run, using.eval, compiling.ablate, compiling.report),
    *(using.export, serve.serve, judging.calibrate, papers.bench, judging.ab, compiling.worker, papers.train),
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _options(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    if version:
        print(f"burnish {__version__}")


class _Notes(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()


def _fail(code: int, message: object) -> int:
    print(f"{'Paused' if code == 3 else 'Error'}: {message}", file=sys.stderr)
    return code


def _run() -> int:
    try:
        app(prog_name="burnish")
    except (SystemExit, KeyboardInterrupt) as stop:
        code = stop.code or 0 if isinstance(stop, SystemExit) else 130
        if code == 130:
            print("Interrupted. Finished calls are kept; run the same command again to resume.", file=sys.stderr)
        return code if isinstance(code, int) else _fail(2, code)  # the task's own code may exit with a message
    except BurnishError as error:
        return _fail(error.exit_code, error)
    except OSError as error:
        if error.errno in DISK_FULL:
            return _fail(3, f"the disk is full ({error.strerror}). Free some space, and run the same command again.")
        return _fail(2, f"{error.filename or 'a file'}: {error.strerror or error}. Check the path and its permissions.")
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
    log.addHandler(handler := logging.StreamHandler())
    handler.setFormatter(_Notes())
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
