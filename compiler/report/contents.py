"""Reading a run folder into what its report shows."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from burnish.programs.saved import read_json
from burnish.report import measures, sections
from burnish.report.prompt_diff import PromptDiff, prompt_diffs, prompt_texts
from burnish.runtime.errors import InputError


@dataclass
class Contents:
    """Where a folder holds a compile and an ablation, the compile comes first in each list."""

    leads: list[sections.Lead] = field(default_factory=list)
    sources: list[measures.Measures] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    spends: list[tuple[int, str]] = field(default_factory=list)
    loops: list[sections.Loop] = field(default_factory=list)
    importances: dict[str, dict[str, float]] = field(default_factory=dict)
    prompts: list[PromptDiff] = field(default_factory=list)
    candidates: sections.Table | None = None
    cells: sections.Table | None = None
    walks: list[dict[str, Any]] = field(default_factory=list)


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
    with _document(folder / "result.json") as result:
        contents.leads.append(sections.compile_lead(result))
        contents.sources.append(measures.of_compile(result))
        contents.warnings += sections.warnings_of(result)
        contents.spends.append(sections.spend_of(result))
        contents.loops += sections.compile_loops(result)
        contents.candidates = sections.candidates_table(result)
        for program, shares in (result.get("importances") or {}).items():
            if shares:
                contents.importances[program] = {name: float(share) for name, share in shares.items()}
        winner = result["winner"]["id"]
    if (path := folder / "candidates.json").exists():
        with _document(path) as stored:
            texts = (prompt_texts(stored["candidates"][name]["program"]) for name in ("direct", winner))
            contents.prompts = prompt_diffs(*texts)
    if (path := folder / "trajectories.json").exists():
        with _document(path) as stored:
            contents.walks += sections.walks(stored, "Compile")


def _add_ablation(contents: Contents, folder: Path) -> None:
    with _document(folder / "ablation.json") as ablation:
        contents.leads.append(sections.ablation_lead(ablation))
        contents.sources.append(measures.of_ablation(ablation))
        contents.warnings += [text for text in sections.warnings_of(ablation) if text not in contents.warnings]
        contents.spends.append(sections.spend_of(ablation))
        contents.loops += sections.ablation_loops(ablation)
        contents.cells = sections.cells_table(ablation)
        oracles = frozenset(cell["id"] for cell in ablation["cells"] if cell["oracle"])
    if (path := folder / "ablation_trajectories.json").exists():
        with _document(path) as stored:
            contents.walks += sections.walks(stored, "Ablation", oracles)


def read_contents(folder: Path) -> Contents:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that was given to compile or ablate as --out.")
    contents = Contents()
    if (folder / "result.json").exists():
        _add_compile(contents, folder)
    if (folder / "ablation.json").exists():
        _add_ablation(contents, folder)
    if not contents.leads:
        raise InputError(
            f"{folder} holds no finished run: it has neither result.json nor ablation.json. "
            "Run `burnish compile` or `burnish ablate` with it as --out."
        )
    return contents
