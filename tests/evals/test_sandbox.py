"""Every program here is harmless and bounded even if the guard under test fails."""

import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from burnish.evals.sandbox import Limits, run_python
from burnish.runtime import sandbox
from burnish.runtime.errors import InputError


@pytest.fixture(autouse=True)
def allowed():
    sandbox.allow_code()
    yield
    sandbox.allow_code(False)


def test_nothing_runs_until_it_is_allowed():
    sandbox.allow_code(False)
    with pytest.raises(InputError, match="--allow-code"):
        run_python("print(1)")


class TestAProgram:
    def test_a_script_reads_its_input_and_uses_the_standard_library(self):
        result = run_python("import decimal, math\nprint(input().upper(), math.isqrt(17))\nexit()", "café\n")
        assert (result.status, result.stdout, result.problem) == ("ok", "CAFÉ 4\n", "")

    @pytest.mark.parametrize(
        ("source", "problem"),
        [
            ("1 / 0", "ZeroDivisionError: division by zero"),
            ("def", "SyntaxError: invalid syntax"),
            ("exit(3)", "it exited with an error"),
            ("import numpy", "ModuleNotFoundError: No module named 'numpy'"),
        ],
    )
    def test_a_failure_is_a_result(self, source, problem):
        result = run_python(source)
        assert (result.status, result.problem) == ("error", problem)

    def test_cpu_time_is_limited_and_measured(self):
        result = run_python("import time\nwhile time.process_time() < 5: pass", limits=Limits(cpu_seconds=1))
        assert result.status == "time"
        assert result.cpu_seconds > 0.5

    def test_a_sleeper_is_stopped(self):
        assert run_python("import time; time.sleep(30)", limits=Limits(wall_seconds=0.2)).status == "time"

    def test_memory_is_limited(self):
        assert run_python("bytearray(200 * 2**20)", limits=Limits(memory_bytes=100 * 2**20)).status == "memory"

    def test_output_is_limited(self):
        limits = Limits(output_bytes=1000)
        result = run_python("print('x' * 50_000)", limits=limits)
        assert (result.status, len(result.stdout)) == ("output", 1000)
        assert run_python("print('x' * 999)", limits=limits).ok

    @pytest.mark.parametrize(
        "source",
        [
            "import os\nif os.fork() == 0: os._exit(0)",
            "import subprocess, sys; subprocess.run([sys.executable, '-c', ''])",
        ],
    )
    def test_no_child_process_starts(self, source):
        assert run_python(source).problem.startswith(("PermissionError", "BlockingIOError"))

    def test_a_limit_cannot_be_raised(self):
        assert not run_python("import resource; resource.setrlimit(resource.RLIMIT_CPU, (9, 9))").ok

    def test_the_environment_is_not_inherited(self, monkeypatch):
        monkeypatch.setenv("BURNISH_TEST_MARKER", "1")
        result = run_python("import os; print(*os.environ)")
        assert "HOME" in result.stdout.split()
        assert not {"BURNISH_TEST_MARKER", "PATH"} & set(result.stdout.split())

    def test_each_run_has_a_fresh_scratch_folder(self):
        source = "import os; print(os.listdir()); open('note', 'w').close(); print(os.getcwd())"
        for _ in range(2):
            listing, folder = run_python(source).stdout.splitlines()
            assert listing == "[]"
            assert not Path(folder, "note").exists()

    def test_threads_keep_their_runs_apart(self):
        with ThreadPoolExecutor(6) as pool:
            results = list(pool.map(lambda n: run_python(f"print({n} * int(input()))", "3"), range(12)))
        assert [int(result.stdout) for result in results] == list(range(0, 36, 3))


def test_the_network_and_your_files_are_out_of_reach(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert not run_python(f"import socket; socket.socket().connect({server.getsockname()})").ok
    (diary := tmp_path / "diary").write_text("private")
    assert run_python(f"print(open({str(diary)!r}).read())").problem.startswith("FileNotFoundError")


@pytest.mark.parametrize("bubblewrap", [None, "#!/bin/sh\nexit 1\n"], ids=["absent", "broken"])
def test_code_that_cannot_be_confined_does_not_run(monkeypatch, tmp_path, bubblewrap):
    if bubblewrap:
        (tmp_path / "bwrap").write_text(bubblewrap)
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    sandbox.containment.cache_clear()
    (diary := tmp_path / "diary").write_text("private")
    with pytest.raises(InputError, match="cannot be confined here"):
        run_python(f"import os; os.remove({str(diary)!r})")
    assert diary.exists()
