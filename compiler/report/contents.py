"""Reading a run folder into what its report shows."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from burnish.models.spend import Spent
from burnish.programs.saved import read_json, validate_program
from burnish.report import measures, sections
from burnish.report.prompt_diff import PromptDiff, prompt_diffs, prompt_texts
from burnish.run.ablations import ablation_folders
from burnish.run.calibrations import read_correction
from burnish.run.folder import RunFolder
from burnish.run.result import AblationResult, RunResult
from burnish.runtime.errors import InputError
from burnish.text.calibration import correction_text
from burnish.text.summary import alarm, other_warnings


@dataclass
class Contents:
    """Where a folder holds a compile and ablations, the compile comes first in each list."""

    leads: list[sections.Lead] = field(default_factory=list)
    sources: list[measures.Measures] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    alarms: list[str] = field(default_factory=list)  # what comes before the verdict
    spends: list[Spent] = field(default_factory=list)
    loops: list[sections.Loop] = field(default_factory=list)
    importances: dict[str, dict[str, float]] = field(default_factory=dict)
    prompts: list[PromptDiff] = field(default_factory=list)
    candidates: sections.Table | None = None
    breakdown: list[tuple[str, sections.Table]] = field(default_factory=list)
    ablations: list[tuple[sections.Lead, str, sections.Table]] = field(default_factory=list)  # each with its model
    trajectories: list[dict[str, Any]] = field(default_factory=list)


@contextlib.contextmanager
def _document(path: Path) -> Iterator[dict[str, Any]]:
    """A stored file. If it turns out to have the wrong shape, the error names it."""
    document = read_json(path)
    try:
        yield document
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        command = "ablate" if path.name.startswith("ablation") else "compile"
        raise InputError(f"{path} is damaged ({cause}). Restore it, or {command} again.") from error


def _add_compile(contents: Contents, folder: Path) -> None:
    result = RunFolder(folder).parse("result.json", RunResult)
    contents.leads.append(sections.compile_lead(result))
    contents.sources.append(measures.of_compile(result))
    contents.alarms += filter(None, [alarm(result)])
    if correction := read_correction(RunFolder(folder)):
        contents.alarms.append(correction_text(correction))
        contents.warnings += correction.warnings
    contents.warnings += other_warnings(result)
    contents.spends.append(result.spent)
    contents.loops += sections.compile_loops(result)
    contents.candidates = sections.candidates_table(result)
    contents.breakdown = sections.breakdown_tables(result)
    contents.importances = {program: shares for program, shares in result.importances.items() if shares}
    if (path := folder / "candidates.json").exists() and result.winner.models:  # a lookup sends no prompt
        with _document(path) as stored:
            programs = [stored["candidates"][name]["program"] for name in (result.baseline, result.winner.id)]
        contents.prompts = prompt_diffs(*(prompt_texts(validate_program(item, str(path))) for item in programs))
    if (path := folder / "trajectories.json").exists():
        with _document(path) as stored:
            contents.trajectories += sections.trajectories(stored, "Compile")


def _add_ablation(contents: Contents, folder: Path) -> None:
    ablation = RunFolder(folder).parse("ablation.json", AblationResult)
    contents.leads.append(sections.ablation_lead(ablation))
    contents.sources.append(measures.of_ablation(ablation))
    contents.warnings += [text for text in sections.ablation_warnings(ablation) if text not in contents.warnings]
    contents.spends.append(ablation.spent)
    listed = {loop.name for loop in contents.loops}
    contents.loops += [loop for loop in sections.ablation_loops(ablation) if loop.name not in listed]
    contents.ablations.append((contents.leads[-1], ablation.model, sections.cells_table(ablation)))
    if (path := folder / "ablation_trajectories.json").exists():
        with _document(path) as stored:
            group = "Ablation" if len(contents.ablations) == 1 else f"Ablation of {', '.join(ablation.vary)}"
            contents.trajectories += sections.trajectories(
                stored, group, frozenset(c.id for c in ablation.cells if c.oracle)
            )


def read_contents(folder: Path) -> Contents:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that was given to compile or ablate as --out.")
    contents = Contents()
    if (folder / "result.json").exists():
        _add_compile(contents, folder)
    for place in ablation_folders(folder):
        _add_ablation(contents, place)
    if not contents.leads:
        raise InputError(
            f"{folder} holds no finished run: it has neither result.json nor ablation.json. "
            "Run `burnish compile` or `burnish ablate` with it as --out."
        )
    return contents
