"""`burnish export`: build the files, prove them against the ledger, and only then write them."""

import json
import shlex
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from burnish.exports import documents
from burnish.exports.bundle import ROWS_MARK, python_bundle
from burnish.exports.choice import FORMATS, is_one_pass, refusal
from burnish.exports.companions import CHECK_HEADER, TYPES_HEADER
from burnish.exports.prompty import prompty_files, trust_notes
from burnish.exports.replay import Replayed, replay_module
from burnish.exports.source import Source, read_source
from burnish.models.engine.embedded import converted_weights
from burnish.models.roles import is_embedded
from burnish.programs.program import Program, clone
from burnish.run.record import stores_check
from burnish.runtime import formats
from burnish.runtime.client.native import NATIVE_PACKAGE
from burnish.runtime.client.servers import url_variable
from burnish.runtime.errors import InputError
from burnish.runtime.files import write_atomically
from burnish.signatures.fields import to_plain

Files = Mapping[Path, str | bytes]


def _servers(source: Source, *, chat_only: bool = False) -> list[str]:
    """Where an export cannot call a model as the compile did. The embedded engine, for one, does not travel."""
    notes = []
    for role in source.models():
        address = source.address(role)
        if is_embedded(spec := source.task.model_for(role)):
            weights = converted_weights(source.record["identities"][role]) or "WEIGHTS.gguf"
            notes.append(f"It needs a server for {spec.model}, such as: llama-server -m {shlex.quote(str(weights))}")
        elif not (source.chat_url(role) if chat_only else address.base_url or address.protocol):
            notes.append(f"It needs a server for {address.model} in OpenAI's chat format: set {url_variable(role)}.")
        elif address.through_dspy:
            notes.append(f"It calls {address.model} without your dspy.LM's own settings: try it on a few rows.")
        elif address.protocol and chat_only:
            notes.append(
                f"It calls {address.model} in OpenAI's chat format, at {source.chat_url(role)}. The compile used the "
                "provider's own API, which may treat a schema or a setting differently: try it on a few rows."
            )
    return list(dict.fromkeys(notes))


def _python(source: Source, out: Path, rows: list[Replayed]) -> tuple[Files, list[str]]:
    bundle = python_bundle(source, out.name, rows)
    files = {out.parent / name: content for name, content in bundle.files.items()}
    marks = [mark.encode() for mark in (CHECK_HEADER, TYPES_HEADER, f'{{"{ROWS_MARK}"')]
    for there, content in files.items():
        ours = (*marks, content if isinstance(content, bytes) else content.encode())
        if there != out and there.exists() and not there.read_bytes().startswith(ours):
            raise InputError(f"A file of the export would be copied over {there}. Export into another folder.")
    if source.calls_own_api():
        bundle.notes.append(f'It calls a provider\'s own API, as the compile did: pip install "{NATIVE_PACKAGE}"')
    return files, bundle.notes + (_servers(source) if any(row.requests for row in rows) else [])


def _dspy(source: Source, program: Program, out: Path) -> tuple[Files, list[str]]:
    """DSPy's own state of the user's module. A new module must load it to the state that was measured."""
    if out.suffix != ".json":
        raise InputError(f"DSPy loads a state only from a .json file. Give --out {out.with_suffix('.json')}.")
    with tempfile.TemporaryDirectory() as folder:
        clone(program.module).save(path := Path(folder, "state.json"))
        (fresh := clone(source.loaded.module)).load(path)
        text = path.read_text(encoding="utf-8")
    if to_plain(fresh.dump_state()) != source.saved.module_state:
        raise InputError(
            "A new module does not load this state as it was measured, so nothing was written. "
            f"Use burnish.load({str(source.run.path)!r}, module=YourModule())."
        )
    draft, adapter = source.saved.prompts["draft"], source.saved.adapter
    measured = f"{adapter}, max_tokens={draft.max_tokens} and temperature={draft.temperature}"
    notes = [f"Load it with YourModule().load({str(out)!r}). It was measured with {measured}."]
    return {out: text}, notes


def _document(source: Source, program: Program, out: Path, kind: str) -> tuple[Files, list[str]]:
    document = documents.json_document(source, program)
    if kind == "prompty":
        folder = out.with_suffix("") if out.suffix == ".prompty" else out
        files = {folder / name: text for name, text in prompty_files(source, document).items()}
        files = {out: next(iter(files.values()))} if out.suffix == ".prompty" and len(files) == 1 else files
    elif kind == "json":
        files = {out: json.dumps(document, indent=2, ensure_ascii=False) + "\n"}
    else:
        files = {out: documents.markdown(source, document)}
    whole = "--format python" if program.module is None else "burnish.load"
    notes = [] if is_one_pass(source.saved) else [f"This holds the prompts; the loop that joins them is in {whole}."]
    notes += _servers(source, chat_only=True) + trust_notes(source) if kind == "prompty" else []
    notes += ["The choice of each query's demos is in --format python."] if "nearest" in document else []
    return files, notes


def export(run: str | Path, out: str | Path, *, format: str = "python", candidate: str | None = None) -> dict[str, Any]:
    """Write a run's winner, or another of its candidates. Returns the `files` written, and `notes` on them."""
    if format not in FORMATS:
        raise InputError(f'There is no format "{format}". Choose from: {", ".join(FORMATS)}.')
    source, out = read_source(Path(run), candidate), Path(out)
    if why := refusal(source.saved, format, check_is_stored=stores_check(source.record)):
        raise InputError(why.replace("(RUN", f"({str(run)!r}"))
    if format != "prompty" and out.is_dir():
        raise InputError(f"{out} is a folder. Give --out a file's name.")
    if out.resolve().parent == source.run.path.resolve() and out.exists() and out.suffix in (".json", ".sqlite"):
        try:
            ours = json.loads(out.read_bytes()).get("$schema") == documents.SCHEMA_ID
        except (ValueError, AttributeError):
            ours = False
        if not ours:
            raise InputError(f"{out} is part of the run. Give --out another name.")
    program, rows = replay_module(source)
    if format == "python":
        files, notes = _python(source, out, rows)
    else:
        files, notes = _dspy(source, program, out) if format == "dspy" else _document(source, program, out, format)
    if format != "python" and any(entry.get("must") for entry in source.saved.rules):
        notes.append("Nothing in this format applies the `must` rules. --format python, load, run and serve do.")
    for path, content in files.items():
        holds_rows = source.saved.pools() and (format != "python" or path.name.endswith("_rows.json"))
        if not (isinstance(content, bytes) and path.is_file() and path.read_bytes() == content):  # it may be in use
            write_atomically(path, content, private=bool(holds_rows))
    matched = f"{sum(len(row.requests) for row in rows)} requests and every answer match"
    matched = "each first request matches. No tool was run" if program.module_tools() else matched
    verified = f"Verified on {len(rows)} recorded rows: {matched}."
    return {
        "format": formats.RUN,
        "files": list(map(str, files)),
        "verified_rows": len(rows),
        "notes": [verified, *notes],
    }
