"""The report of real runs on a simulated model, read as files and in headless Chromium."""

import json
import os
import shutil
from wsgiref.util import setup_testing_defaults
from xml.etree import ElementTree

import optuna
import optuna_dashboard
import pytest
from playwright.sync_api import expect, sync_playwright

import burnish
from burnish.optimizers import race
from burnish.report.report import write_report
from burnish.runtime.errors import InputError
from support.endpoint import ScriptedEndpoint
from support.worlds import two_hints, world, write_task

MARKUP = "</script></svg><img src=x.png><script>document.title='ran'</script><!-- $\\frac{$ \"'&amp;"
SEARCH = {
    "programs": ["self_refine", "prorefine"],
    "iterations": [1, 2],
    "k": [10, 20],
    "critic": ["check"],
    "gate": ["verifier"],
    "optimizers": [],
    "sampler": "grid",
}
FIGURES = ["cost", "ablation_cost", "iterations", "heat_map", "importances", "rounds"]


def answer(seen):
    """ProRefine helps too, and nothing always does, so many stay in the race. A hard row needs two rounds."""
    is_hard = seen.item % 30 == 11
    if seen.item % 5 and (two_hints(seen) or seen.system.count("Take care") > is_hard):
        return seen.right
    return seen.wrong + " or so" * 7 * is_hard


def optimizer(seen):
    return "Give the code. Take care." + " Take care." * ("Take care" in seen.last)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """`both` holds a compile and an ablation, `oracle` an ablation alone, `bare` a compile of the plain program."""
    folder, endpoint = tmp_path_factory.mktemp("runs"), ScriptedEndpoint(world(None, task=answer, optimizer=optimizer))
    try:
        task = write_task(folder / "task", endpoint.url, rows=150, search=SEARCH)
        with pytest.MonkeyPatch.context() as patch:  # the charts of a search need many candidates on 20 rows
            patch.setattr(race, "FIRST_ROWS", 21)
            burnish.compile(task, folder / "both")
        burnish.ablate(task, ["feedback", "iterations"], folder / "both", rows=12)
        burnish.ablate(task, ["gate", "k"], folder / "oracle", values={"gate": ["verifier", "oracle"]}, rows=4)
        search = {"programs": ["direct"], "optimizers": []}
        burnish.compile(write_task(folder / "plain", endpoint.url, 24, check=False, search=search), folder / "bare")
    finally:
        endpoint.close()
    return folder


@pytest.fixture
def run(runs, tmp_path):
    return shutil.copytree(runs / "both", tmp_path / "run")


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens a folder's report. No page may ask for anything else, break its own policy or raise an error."""
    context, requests, errors, opened = browser.new_context(offline=True), [], [], []

    def open_report(folder):
        page = context.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        opened.append((folder / "report.html").as_uri())
        page.goto(opened[-1])
        return page

    yield open_report
    context.close()
    assert (requests, errors) == (opened, [])


def read(path):
    return json.loads(path.read_text())


def edit(path, change):
    document = read(path)
    change(document)
    path.write_text(json.dumps(document))


def row(number, plain, score, text="draft"):
    step = {"draft": text, "outputs": None, "score": None, "passed": None, "feedback": text, "instruction": text}
    return {
        "inputs": {"question": f"row {number}; {text}"},
        "labels": {"answer": 2**70 + 1, text: text},
        "plain": {"score": plain, "answer": text},
        "score": score,
        "tokens": 9,
        "chosen": 0,
        "stopped": text,
        "rounds": [step | {"partial": False}],
    }


def test_the_verdict_comes_first_and_every_chart_draws(runs, visit):
    page, result = visit(runs / "both"), read(runs / "both" / "result.json")
    opening = page.locator("main > :first-child")
    for text in ("improved", f"{result['test']['winner']:.1%}", result["advice"], *result["warnings"]):
        expect(opening).to_contain_text(text)
    for name in FIGURES:
        chart = page.locator(f"#figure-{name} svg")
        assert chart.bounding_box()["width"] > 300 and chart.locator("text").count() > 5
        assert chart.evaluate("svg => [...svg.querySelectorAll('use')].every(use => use.getBBox().height > 0)")
    tips = page.locator("#figure-cost title").all_text_contents()
    drawn = [item["id"] for item in result["candidates"] if item["rows"] >= 20]
    assert sorted(tip.split(":")[0] for tip in tips) == sorted(drawn)
    expect(page.locator("#candidates tr.winner")).to_contain_text(result["winner"]["id"])
    expect(page.locator("#figure-iterations figcaption")).to_contain_text("the same 12 validation rows")
    expect(page.locator("#figure-heat_map figcaption")).to_contain_text("From the race")


def test_a_candidate_that_left_early_is_counted_and_not_drawn(run, visit):
    last = read(run / "result.json")["candidates"][-1]["id"]
    edit(run / "result.json", lambda result: result["candidates"][-1].update(rows=6))
    page = visit(write_report(run).parent)
    assert last not in [tip.split(":")[0] for tip in page.locator("#figure-cost title").all_text_contents()]
    expect(page.locator("#figure-cost figcaption")).to_contain_text("1 more left the race on too few rows")


def test_a_fixed_row_is_shown_round_by_round(runs, visit):
    page = visit(runs / "both")
    page.select_option("#filter", "fixed")
    expect(page.locator("#count")).to_contain_text(f"of {read(runs / 'both' / 'result.json')['test']['fixed']}.")
    page.locator("#rows summary").first.click()
    expect(page.locator(".round")).to_contain_text(["Multiply by seven.", "Multiply by seven.", "returned"])
    page.select_option("#program", label="self_refine-iterations2-generic-check, validation rows", timeout=5000)
    expect(page.locator("#count")).to_contain_text("No row matches.")


def test_five_thousand_rows_are_filtered_searched_and_paged(run, visit):
    rows = [row(number, *[(0, 1), (1, 0), (1, 1), (0.25, 0.5), (0, 0)][number % 5]) for number in range(5000)]
    edit(run / "trajectories.json", lambda stored: stored["programs"][0].update(rows=rows, total=6000))
    page = visit(write_report(run).parent)
    expect(page.locator("#count")).to_have_text("Rows 1 to 20 of 5,000. The run stored the first 5,000 of its 6,000.")
    expect(page.locator("#filter option")).to_have_text(["all (5,000)", "fixed (2,000)", "broken (1,000)"])
    assert page.locator("#rows *").count() < 200
    page.select_option("#filter", "broken")
    page.click("#next")
    expect(page.locator("#rows .badge")).to_have_text(["broken"] * 20)
    expect(page.locator(".preview").first).to_contain_text("row 101;")
    page.fill("#search", "ROW 4996;")
    expect(page.locator(".preview")).to_have_text(["row 4996; draft"])
    assert page.is_disabled("#previous") and page.is_disabled("#next")


def test_markup_stays_text(run, visit):
    def rename(result):
        result.update(name=MARKUP, model="<b>$x^$\0\ud800模", findings=[{"kind": "note", "what": MARKUP}])
        result["importances"] = {"<i>$": {"<b>$^$": 1}}
        result["candidates"][-1].update(id=MARKUP, rows=20)

    def reword(stored):
        winner = read(run / "result.json")["winner"]["id"]
        stored["candidates"][winner]["program"]["prompts"]["draft"]["instruction"] = f"Give the {MARKUP}"

    edit(run / "result.json", rename)
    edit(run / "candidates.json", reword)
    edit(run / "trajectories.json", lambda s: s["programs"][0].update(candidate=MARKUP, rows=[row(0, 0, 1, MARKUP)]))
    page = visit(write_report(run).parent)
    page.locator("#rows summary").click()
    expect(page.locator(".round dd")).to_have_text([MARKUP] * 3)
    expect(page.locator(".trajectory")).to_contain_text(str(2**70 + 1))
    for place in (".eyebrow", ".warning", "#candidates", "#program", "#figure-cost svg", ".prompt ins"):
        expect(page.locator(place).first).to_contain_text(MARKUP)
    expect(page.locator(".prompt del")).to_have_text(["code."])
    expect(page.locator("#figure-importances svg")).to_contain_text("<b>$^$")
    assert page.title().startswith(MARKUP)
    assert (page.locator("img, i").count(), page.locator("script").count()) == (0, 2)


def test_the_policy_stops_a_script_that_is_not_the_reports_own(run, browser):
    report = run / "report.html"
    report.write_text(report.read_text().replace("</body>", "<script>document.title = 'ran'</script></body>"))
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto(report.as_uri())
        assert page.title() == "codes: improved · burnish"


def test_the_page_fits_a_phone(runs, visit):
    page = visit(runs / "both")
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator("#rows summary").first.click()
    expect(page.locator(".trajectory")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_an_ablation_alone_marks_its_oracle_and_gives_no_verdict(runs, visit):
    page = visit(runs / "oracle")
    expect(page.locator("h1")).to_have_text("None of 2 cells clearly beat the baseline.")
    expect(page.locator("#ablation tr.oracle")).to_contain_text(["reads labels"] * 2)
    expect(page.locator("#figure-heat_map_2 svg")).to_contain_text("oracle (reads labels)")
    expect(page.locator("#program option", has_text="reads labels")).to_have_count(2)
    expect(page.locator("#figure-importances")).to_contain_text("burnish compile")


def test_a_run_with_no_loops_says_how_to_measure_them(runs, visit):
    page = visit(runs / "bare")
    expect(page.locator(".eyebrow")).to_contain_text("baseline kept")
    expect(page.locator("#figure-iterations code")).to_contain_text("--vary feedback,iterations")
    expect(page.locator("#figure-heat_map code")).to_contain_text("--vary k,iterations")
    expect(page.locator("#critic")).to_contain_text("No loop was diagnosed")


@pytest.mark.parametrize(
    ("search", "shown"),
    [
        ({"programs": ["direct"], "optimizers": ["nearest"], "shots": [2]}, "Demos: the 2 train rows nearest"),
        ({"programs": ["chain_of_thought"], "optimizers": []}, "reasoning"),
    ],
)
def test_the_prompts_show_the_users_own_turns_and_what_the_winner_adds(serve, tmp_path, visit, search, shown):
    endpoint = serve(world(lambda seen: seen.demos or "Reasoning" in seen.system))
    prompt = {"system": "Give the code.", "user": "Question: {question}\nCode:"}
    burnish.compile(write_task(tmp_path, endpoint.url, 40, False, search=search, prompt=prompt), tmp_path / "run")
    page = visit(tmp_path / "run")
    expect(page.locator(".prompt")).to_contain_text("user: Question: {question}")
    expect(page.locator(".prompt ins").first).to_contain_text(shown)


def test_figures_stand_alone_and_the_page_is_reproducible(run):
    before = (run / "report.html").read_bytes()
    assert write_report(run, svg=True).read_bytes() == before
    assert b"127.0.0.1" not in before and str(run.parent).encode() not in before
    assert {path.stem for path in (run / "figures").iterdir()} == set(FIGURES)
    figure = ElementTree.parse(run / "figures" / "iterations.svg").getroot()
    assert figure.find("{*}g/{*}g/{http://www.w3.org/2000/svg}path").get("fill") == "#ffffff"
    assert {"baseline", "actionable", "generic", "no feedback", "0"} <= set(figure.itertext())


def test_the_result_alone_is_enough(runs, tmp_path):
    result = read(runs / "bare" / "result.json")
    (tmp_path / "result.json").write_text(json.dumps(result | {"candidates": result["candidates"][:1]}))
    assert "holds no trajectories" in write_report(tmp_path).read_text()


def test_a_folder_that_is_no_run_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no finished run"):
        write_report(tmp_path)
    with pytest.raises(InputError, match="is not a folder"):
        write_report(tmp_path / "missing")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("result.json", lambda stored: stored.pop("test"), r"result.json is damaged \(it lacks 'test'\)"),
        ("result.json", lambda stored: stored.update(format=99), "Upgrade burnish"),
        ("ablation.json", lambda stored: stored.update(cells=None), "ablation.json is damaged .* ablate again"),
        ("candidates.json", lambda stored: stored["candidates"].clear(), "candidates.json is damaged"),
        ("trajectories.json", lambda stored: stored.update(programs=[{}]), "trajectories.json is damaged"),
    ],
)
def test_a_damaged_file_is_named_and_the_old_report_kept(run, name, change, message):
    before = (run / "report.html").read_bytes()
    edit(next(run.rglob(name)), change)
    with pytest.raises(InputError, match=message):
        write_report(run)
    assert (run / "report.html").read_bytes() == before


def test_a_figure_that_cannot_be_written_is_named(run):
    (run / "figures").write_text("in the way")
    with pytest.raises(InputError, match=r"Cannot write .*cost\.svg"):
        write_report(run, svg=True)


def test_the_study_opens_in_optuna_dashboard(run):
    storage = optuna.storages.RDBStorage(f"sqlite:///{run / 'study.sqlite'}")
    app = optuna_dashboard.wsgi(storage)

    def get(path):
        environ = {"PATH_INFO": path}
        setup_testing_defaults(environ)
        return json.loads(b"".join(app(environ, lambda *_: None)))

    (listed,) = get("/api/studies")["study_summaries"]
    study = get(f"/api/studies/{listed['study_id']}")
    storage.engine.dispose()
    assert (study["name"], study["directions"]) == ("codes", ["maximize", "minimize"])
    assert len(study["trials"]) == len(read(run / "result.json")["candidates"])
