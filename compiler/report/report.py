"""Writing a run's report: one HTML file that needs nothing else, and can fetch nothing else."""

import base64
import hashlib
from collections.abc import Collection
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from burnish.report import figures, sections
from burnish.report.measures import of_ablation, of_compile
from burnish.report.prompt_diff import prompt_diffs
from burnish.run.calibrations import read_correction
from burnish.run.folder import RunFolder
from burnish.run.result import AblationResult, RunResult
from burnish.run.trajectories import as_read
from burnish.runtime.errors import InputError
from burnish.runtime.files import write_atomically
from burnish.text import summary
from burnish.text.breakdown import breakdown_parts
from burnish.text.judging import correction_text
from burnish.text.tables import ablation_table


def write_report(folder: Path, *, svg: bool = False) -> Path:
    """Write `report.html` in a compile's or an ablation's folder, and return its path.

    With `svg`, each figure is also saved as `figures/NAME.svg`. The same run always gives the same bytes.
    """
    run = RunFolder(folder)
    if not run.path.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that was given to compile or ablate as --out.")
    result = run.result() if run.has("result.json") else None
    ablations = {place: place.parse("ablation.json", AblationResult) for place in run.ablations()}
    if not (result or ablations):
        raise InputError(
            f"{folder} holds no finished run: it has neither result.json nor ablation.json. "
            "Run `burnish compile` or `burnish ablate` with it as --out."
        )
    shown = _contents(run, result, ablations)
    write_atomically(run.report, _page(shown), private=True)  # the page holds rows
    for chart in shown["charts"] if svg else ():
        if chart.svg:
            write_atomically(run.path / "figures" / f"{chart.name}.svg", f"{chart.svg}\n")
    return run.report


def _contents(run: RunFolder, result: RunResult | None, ablations: dict[RunFolder, AblationResult]) -> dict[str, Any]:
    """The template's variables. Where a folder holds a compile and ablations, the compile comes first in each list."""
    sources, loops, warnings, alarms, trajectories = [], [], [], [], []
    if result:
        correction = read_correction(run)
        sources.append(of_compile(result))
        loops += result.diagnosis.loops
        alarms += summary.alarms(result) + ([correction_text(correction)] if correction else [])
        warnings += (correction.warnings if correction else []) + summary.other_warnings(result)
        trajectories += _browsable(run, "trajectories.json", "Compile")
    for place, ablation in ablations.items():
        sources.append(of_ablation(ablation))
        listed = {loop.candidate for loop in loops}
        loops += [loop for loop in sections.ablation_loops(ablation) if loop.candidate not in listed]
        warnings += ablation.warnings
        if ablation.test_looks:
            warnings.append(f"The ablation ran on test rows, as look {ablation.test_looks} at them.")
        group, oracles = f"Ablation of {', '.join(ablation.vary)}", {cell.id for cell in ablation.cells if cell.oracle}
        trajectories += _browsable(place, "ablation_trajectories.json", group, oracles)
    grids = [(sections.ablation_opening(item), item, ablation_table(item)) for item in ablations.values()]
    spends = [item.spent for item in ablations.values()] + ([result.spent] if result else [])
    return {
        "opening": sections.compile_opening(result) if result else grids[0][0],
        "source": sources[0],
        "alarms": alarms,
        "warnings": list(dict.fromkeys(warnings)),
        "rules": result and result.test.rules and summary.rules_table(result),
        "learned": result and result.learned_check and (summary.LEARNED, summary.learned_text(result)),
        "rivals": result and result.rivals and sections.rivals_table(result),
        "charts": figures.score_charts(sources, result.importances if result else {}) + figures.round_charts(loops),
        "breakdown": result and list(breakdown_parts(*result.breakdowns)),
        "loops": loops and sections.loops_table(loops),
        "prompts": result and prompt_diffs(run, result),
        "candidates": result and sections.candidates_table(result),
        "ablations": grids,
        "trajectories": trajectories,
        # The commands share one ledger, so the largest total is the latest.
        "spend": summary.spend_text(max(spends, key=lambda spent: spent["calls"])),
    }


def _browsable(run: RunFolder, name: str, group: str, oracles: Collection[str] = ()) -> list[dict[str, Any]]:
    """Stored trajectories as the page's script reads them. Values become text: JavaScript would round big numbers."""
    if not run.has(name):
        return []
    with run.reading(name) as stored:
        for program in stored["programs"]:
            program["group"], program["oracle"] = group, program["candidate"] in oracles
            for row in program["rows"]:
                row |= {key: as_read(row, key) for key in ("inputs", "labels")}
                row["rounds"] = [item | {"outputs": None} for item in row["rounds"]]
        return list(stored["programs"])


def _page(shown: dict[str, Any]) -> str:
    template, style, script = (
        resources.files("burnish.report").joinpath(name).read_text(encoding="utf-8")
        for name in ("report.html.j2", "report.css", "browser.js")
    )
    hashes = [base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in (style, script)]
    policy = "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; base-uri 'none'; form-action 'none'"
    pages = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return pages.from_string(template).render(shown, style=style, script=script, policy=policy.format(*hashes))
