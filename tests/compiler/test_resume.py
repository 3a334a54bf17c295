import json
import resource
import signal
import subprocess

import pytest

import burnish
from burnish.report import report
from burnish.run.folder import RunFolder
from burnish.runtime.errors import InputError, ModelError
from support.endpoint import ScriptedEndpoint
from support.faults import Tripwire, bill_of, error, findings_of, flaky, priced, start
from support.worlds import CHECK, SMALL, cli, command, two_hints, world, write_task

CONCURRENCY = 4


def small_task(folder, url, model=None, **changes):
    defaults = {"rows": 60, "search": SMALL, "concurrency": CONCURRENCY, "budget": {"usd": 100}}
    return write_task(folder, url, models=priced(url, **model or {}), **defaults | changes)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """An undisturbed run's result."""
    folder = tmp_path_factory.mktemp("clean")
    with ScriptedEndpoint(world(two_hints)) as server:
        result = burnish.compile(small_task(folder, server.url), folder / "run")
    assert result["verdict"] == "improved"
    return result


def test_kills_and_ctrl_c_end_in_the_clean_result(serve, tmp_path, clean):
    wire = Tripwire(world(two_hints))
    server = serve(wire, delay=0.01)
    task, run = small_task(tmp_path, server.url), tmp_path / "run"
    for requests, sign, code in ((9, signal.SIGKILL, -9), (30, signal.SIGINT, 130), (60, signal.SIGKILL, -9)):
        process = start("compile", task, "--out", run)
        said = wire.stop(process, requests, sign)
        assert process.returncode == code and "Traceback" not in said
        assert ("run the same command again" in said) == (code == 130)
    result = burnish.compile(task, run)
    assert findings_of(result) == findings_of(clean)
    assert server.bill["calls"] <= result["spent"]["calls"] <= clean["spent"]["calls"] + 3 * CONCURRENCY

    def stamps():
        return {path.name: path.stat().st_mtime_ns for path in run.iterdir() if path.suffix in (".json", ".html")}

    before = stamps(), len(server.requests)
    assert burnish.compile(task, run) == result and (stamps(), len(server.requests)) == before


def test_a_kill_with_32_calls_in_flight_does_not_pass_the_cap(serve, tmp_path):
    wire = Tripwire(world(two_hints))
    server = serve(wire, delay=0.02)
    task = small_task(tmp_path, server.url, rows=150, concurrency=32, budget={"calls": 200})
    wire.stop(start("compile", task, "--out", tmp_path / "run"), 90, signal.SIGKILL)
    spent = burnish.compile(task, tmp_path / "run")["spent"]
    assert bill_of(server)["calls"] <= spent["calls"] <= 200 and spent["estimated"]


def test_a_full_disk_pauses_and_resumes(serve, tmp_path, clean):
    server = serve(world(two_hints))
    task = small_task(tmp_path, server.url)
    # A limit on file size fails writes as a full disk does.
    with subprocess.Popen(command("compile", task, "--out", tmp_path / "run"), stderr=subprocess.PIPE) as process:
        if not hasattr(resource, "prlimit"):
            process.kill()
            pytest.skip("limiting another process needs Linux")
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
        said = process.communicate(timeout=120)[1].decode()
    assert process.returncode == 3 and "disk is full" in said and "Traceback" not in said and server.requests
    assert findings_of(burnish.compile(task, tmp_path / "run")) == findings_of(clean)
    assert server.bill["calls"] <= clean["spent"]["calls"] + CONCURRENCY


def test_a_fifth_of_requests_failing_changes_nothing(serve, tmp_path, clean):
    server = serve(flaky(world(two_hints), 0.2, stall=0.6))
    result = burnish.compile(small_task(tmp_path, server.url, {"timeout": 0.5}, concurrency=16), tmp_path / "run")
    assert findings_of(result) == findings_of(clean) and len(server.requests) > 1.1 * server.bill["calls"]


def test_a_lasting_outage_pauses_and_resumes(serve, tmp_path, clean):
    healthy = world(two_hints)
    server = serve(lambda body: healthy(body) if len(server.served) < 40 else error(503, message="Down"))
    task = small_task(tmp_path, server.url, {"patience": 0.2})
    assert "Paused: sim at 127.0.0.1" in cli("compile", task, "--out", tmp_path / "run", code=3).stderr
    server.script = healthy
    result = burnish.compile(task, tmp_path / "run")
    assert (findings_of(result), result["spent"]) == (findings_of(clean), pytest.approx(clean["spent"]))


def test_a_change_reuses_the_calls_and_none_of_the_scores(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "write_report", lambda *_: None)  # five of them would take most of the time
    server = serve(world(two_hints))
    (tmp_path / "metric.py").write_text("def f(row, said, trace=None):\n    return row.answer == said.answer\n")
    task = small_task(tmp_path, server.url, rows=40, metric="metric.py:f")

    def outcome():
        result = burnish.compile(task, tmp_path / "run")
        return result["verdict"], result["test"]["winner"]

    assert outcome() == ("improved", 1)
    (tmp_path / "checks.py").write_text(CHECK.replace("Multiply by seven.", "Wrong."))
    assert outcome()[0] == "baseline_kept"
    (tmp_path / "rows.csv").write_text((tmp_path / "rows.csv").read_text().replace("code-", "other-"))
    assert outcome() == ("baseline_kept", 0)
    (tmp_path / "metric.py").write_text("def f(row, said, trace=None):\n    return row.answer != said.answer\n")
    assert outcome() == ("baseline_kept", 1)
    task.write_text(task.read_text().replace("Give the code.", "Name the code."))
    outcome()
    assert server.requests[-1]["messages"][0]["content"].startswith("Name the code.")
    assert len({json.dumps(body) for body in server.requests}) == len(server.requests)


def test_a_larger_context_is_noticed_after_an_overflow(serve, tmp_path):
    server = serve(lambda body: error(400, message="", type="exceed_context_size_error"))
    task = small_task(tmp_path, server.url, rows=40)
    with pytest.raises(ModelError, match="too small a context"):
        burnish.compile(task, tmp_path / "run")
    server.script = world(lambda seen: True)
    assert burnish.compile(task, tmp_path / "run")["test"]["baseline"] == 1


@pytest.mark.parametrize("culprit", ["metric", "check"])
def test_code_that_raises_names_the_row(serve, tmp_path, culprit):
    (tmp_path / "bug.py").write_text("def f(first, second, trace=None):\n    return 1 / 0\n")
    task = small_task(tmp_path, serve(world(two_hints)).url)
    task.write_text(task.read_text().replace("exact_match" if culprit == "metric" else "checks.py:valid", "bug.py:f"))
    with pytest.raises(InputError, match=rf"rows.csv:\d+: the {culprit} raised ZeroDivisionError.*bug.py:2"):
        burnish.compile(task, tmp_path / "run")


def test_a_second_compile_on_the_folder_is_refused(serve, tmp_path):
    server = serve(world(two_hints))
    with RunFolder(tmp_path / "run").locked():
        said = cli("compile", small_task(tmp_path, server.url), "--out", tmp_path / "run", code=2).stderr
    assert "already running" in said and not server.requests
