"""Runs model-written Python in a confined child process, or not at all. docs/checks.md states what is contained."""

import functools
import inspect
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO, Literal

from burnish.runtime.confinement import CHILD_IMPORTS, refuse_system_calls, run_limited
from burnish.runtime.errors import InputError

Status = Literal["ok", "error", "time", "memory", "output"]

_MEGABYTE = 2**20
_SCRATCH_BYTES = 16 * _MEGABYTE
_SYSTEM_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache")
_code_allowed = threading.Event()


@dataclass(frozen=True)
class Limits:
    """What one program may use. CPU time is the real limit, so that a busy machine fails no program."""

    cpu_seconds: int = 5
    wall_seconds: float = 60
    memory_bytes: int = 512 * _MEGABYTE
    output_bytes: int = _MEGABYTE  # for each of standard output, standard error and any one file


@dataclass(frozen=True)
class Execution:
    """How a program ended. The parent measures `cpu_seconds`, so the program cannot misreport it."""

    status: Status
    stdout: str
    stderr: str
    cpu_seconds: float

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def problem(self) -> str:
        """One line on what went wrong, the same on every run, fit to show a model; empty if nothing did."""
        if self.status == "error":
            return _last_line(self.stderr)[:200] or "it exited with an error"
        limits = {
            "time": "it ran out of time",
            "memory": "it ran out of memory",
            "output": "it wrote too much",
        }
        return limits.get(self.status, "")


class Containment:
    """What holds wherever code runs at all."""

    level = "isolated"

    def describe(self) -> str:
        return "Model-written code runs with no network and no view of your files."


def allow_code(allowed: bool = True) -> None:
    """Let this process run model-written code, or with False take that back."""
    if allowed:
        _code_allowed.set()
    else:
        _code_allowed.clear()


def code_is_allowed() -> bool:
    return _code_allowed.is_set()


def require_permission() -> None:
    """Raise unless code is allowed and can be confined. Call it before paying for replies that could not be scored."""
    if not _code_allowed.is_set():
        raise InputError(
            "This task runs model-written code, which is off by default. Pass --allow-code, or call "
            "burnish.evals.sandbox.allow_code(). docs/checks.md says what is contained."
        )
    containment()


@functools.cache
def containment() -> Containment:
    """Raise unless an empty program runs in the sandbox. Trying is the only reliable way to know."""
    problem = _execute("", "", Limits()).problem if shutil.which("bwrap") else "bwrap is not installed"
    if problem:
        raise InputError(
            f"Model-written code cannot be confined here ({problem}), so none runs. It needs Linux with bubblewrap "
            "(apt install bubblewrap), and in a container the right to make namespaces."
        )
    return Containment()


def run_python(source: str, stdin: str = "", limits: Limits | None = None) -> Execution:
    """Run `source` as a script. A failing program is a result, not an exception. Safe from any thread."""
    require_permission()
    return _execute(source, stdin, limits or Limits())


def _execute(source: str, stdin: str, limits: Limits) -> Execution:
    with ExitStack() as stack:
        # Files, not pipes: RLIMIT_FSIZE then bounds the output, and nothing has to drain it meanwhile.
        program, given, out, err = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(4))
        for stream, text in ((program, source), (given, stdin)):
            stream.write(text.encode("utf-8", "replace"))
            stream.seek(0)
        process = subprocess.Popen(
            _sandbox_command(program.fileno(), limits),
            stdin=given,
            stdout=out,
            stderr=err,
            pass_fds=[program.fileno()],
            env={"HOME": "/scratch", "TMPDIR": "/scratch", "PYTHONHASHSEED": "0"},
            start_new_session=True,
        )
        cpu_seconds, overdue = _reap(process, limits.wall_seconds)
        stdout, stderr = _output_of(out, limits), _output_of(err, limits)
        flooded = any(os.fstat(stream.fileno()).st_size > limits.output_bytes for stream in (out, err))

    killed = process.returncode in (-signal.SIGKILL, -signal.SIGXCPU, 128 + signal.SIGKILL)
    status: Status
    if flooded:
        status = "output"
    elif overdue or killed:
        status = "time"
    elif process.returncode == 0:
        status = "ok"
    else:
        status = "memory" if _last_line(stderr).startswith("MemoryError") else "error"
    return Execution(status, stdout, stderr, cpu_seconds)


def _sandbox_command(source_descriptor: int, limits: Limits) -> list[str]:
    # A virtual environment's interpreter is a link or a copy; its base needs nothing from the project.
    python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    numbers = (source_descriptor, limits.cpu_seconds, limits.memory_bytes, limits.output_bytes + 1)
    command = [python, "-S", "-P", "-B", "-X", "utf8", "-c", _child_source(), *map(str, numbers)]
    # As process 1 the program is bubblewrap's own child, so its CPU time reaches our wait4.
    wrapper = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--as-pid-1", "--die-with-parent"]
    wrapper += ["--cap-drop", "ALL"]
    base = os.path.realpath(sys.base_prefix)
    for path in (*_SYSTEM_LIBRARIES, f"{base}/lib", f"{base}/{sys.platlibdir}", python):
        wrapper += ["--ro-bind-try", path, path]
    for device in ("/dev/null", "/dev/urandom"):
        wrapper += ["--dev-bind", device, device]
    wrapper += ["--size", str(_SCRATCH_BYTES), "--tmpfs", "/scratch", "--chdir", "/scratch", "--remount-ro", "/"]
    return wrapper + command


@functools.cache
def _child_source() -> str:
    return "\n".join([CHILD_IMPORTS, *map(inspect.getsource, (refuse_system_calls, run_limited)), "run_limited()"])


def _reap(process: subprocess.Popen[bytes], wall_seconds: float) -> tuple[float, bool]:
    """Reap the child. Returns its CPU time, and whether it had to be killed."""
    deadline = time.monotonic() + wall_seconds
    try:
        while time.monotonic() < deadline:
            pid, status, usage = os.wait4(process.pid, os.WNOHANG)
            if pid:
                process.returncode = os.waitstatus_to_exitcode(status)
                return usage.ru_utime + usage.ru_stime, False
            time.sleep(0.005)
        return 0.0, True
    finally:
        if process.returncode is None:  # the deadline, or Ctrl-C
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _output_of(stream: IO[bytes], limits: Limits) -> str:
    stream.seek(0)
    return stream.read(limits.output_bytes).decode("utf-8", "replace")


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
