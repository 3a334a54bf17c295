"""`burnish export`: build the files, prove them against the ledger, and only then write them."""

import json
import shlex
import tempfile
from pathlib import Path
from typing import Any

from burnish.exports import documents
from burnish.exports.prompty import prompty_files, trust_notes
from burnish.exports.python import python_files
from burnish.exports.replay import Sent, replay_file, replay_module
from burnish.exports.source import Source, read_source
from burnish.models.embedded import converted_weights
from burnish.models.roles import is_embedded
from burnish.programs.methods import METHODS, Direct
from burnish.runtime import formats
from burnish.runtime.errors import InputError
from burnish.runtime.files import write_atomically
from burnish.runtime.servers import url_variable

FORMATS = ("python", "json", "markdown", "prompty")
_OUR_CHECK = b'"""The program\'s check."""'


def _servers(source: Source) -> list[str]:
    """Where an export cannot call a model as the compile did. The embedded engine, for one, does not travel."""
    notes = []
    for role in source.models():
        address = source.address(role)
        if is_embedded(spec := source.task.model_for(role)):
            weights = converted_weights(source.record["identities"][role]) or "WEIGHTS.gguf"
            notes.append(f"It needs a server for {spec.model}, such as: llama-server -m {shlex.quote(str(weights))}")
        elif not address.base_url:
            notes.append(f"It needs a server for {address.model} in OpenAI's chat format: set {url_variable(role)}.")
        elif address.own_api:
            notes.append(
                f"It calls {address.model} in OpenAI's chat format, at {address.base_url}. The compile used the "
                "provider's own API, which may treat a schema or a setting differently: try it on a few rows."
            )
    return list(dict.fromkeys(notes))


def _python(source: Source, out: Path, requests: list[Sent]) -> tuple[dict[Path, str], list[str]]:
    files, packages = python_files(source, out.name)
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in files.items():
            write_atomically(Path(scratch, name), text)
        replay_file(source, Path(scratch, out.name), requests)
    for name, text in files.items():
        there = out.with_name(name)
        if there != out and there.exists() and not there.read_bytes().startswith((_OUR_CHECK, text.encode())):
            raise InputError(f"The check would be copied over {there}. Export into another folder.")
    notes = [f"The check needs these packages: {', '.join(packages)}."] if packages else []
    return {out.with_name(name): text for name, text in files.items()}, notes + _servers(source)


def _document(source: Source, out: Path, kind: str, requests: list[Sent]) -> tuple[dict[Path, str], list[str]]:
    document = documents.json_document(source)
    for (inputs, _), sent in zip(source.recorded, requests, strict=True):
        # The reading programs never send their inputs as they came.
        if "notes" not in document["roles"] and (
            documents.fill(document["roles"]["draft"]["messages"], inputs) != sent[0][1]["messages"]
        ):
            raise InputError("The template does not give the request that was recorded, so nothing was written.")
    if kind == "prompty":
        folder = out.with_suffix("") if out.suffix == ".prompty" else out
        files = {folder / name: text for name, text in prompty_files(source).items()}
        files = {out: next(iter(files.values()))} if out.suffix == ".prompty" and len(files) == 1 else files
    elif kind == "json":
        files = {out: json.dumps(document, indent=2, ensure_ascii=False) + "\n"}
    else:
        files = {out: documents.markdown(source)}
    one_call = METHODS[source.saved.program].loop is Direct.loop
    notes = [] if one_call else ["This holds the prompts; the loop that joins them is in --format python."]
    return files, notes + (_servers(source) + trust_notes(source) if kind == "prompty" else [])


def export(run: str | Path, out: str | Path, *, format: str = "python", candidate: str | None = None) -> dict[str, Any]:
    """Write a run's winner, or another of its candidates. Returns the `files` written, and `notes` on them."""
    if format not in FORMATS:
        raise InputError(f'There is no format "{format}". Choose from: {", ".join(FORMATS)}.')
    source, out = read_source(Path(run), candidate), Path(out)
    if source.saved.module_state is not None:
        raise InputError(
            "This program wraps your own Python module, and perhaps its tools, which an export cannot carry. "
            f"Use burnish.load({str(run)!r}, module=YourModule()) instead."
        )
    if source.saved.stages and format != "python":
        stages = ", ".join(source.saved.evidence["candidate"].partition(":")[2].split(","))
        raise InputError(
            f"A cascade is a loop, which only --format python holds. Or give --candidate one of: {stages}."
        )
    if source.saved.needs_check and "check" not in source.record["code"]:
        raise InputError(
            "This program's check is a lambda, a closure or an object, so it cannot be copied. "
            "Define it at the top of a file and compile again, or use burnish.load(path, check=...)."
        )
    if format != "prompty" and out.is_dir():
        raise InputError(f"{out} is a folder. Give --out a file's name.")
    if out.resolve().parent == source.run.path.resolve() and out.exists() and out.suffix in (".json", ".sqlite"):
        try:
            ours = json.loads(out.read_bytes()).get("$schema") == documents.SCHEMA_ID
        except (ValueError, AttributeError):
            ours = False
        if not ours:
            raise InputError(f"{out} is part of the run. Give --out another name.")
    requests = replay_module(source)
    files, notes = _python(source, out, requests) if format == "python" else _document(source, out, format, requests)
    for path, text in files.items():
        write_atomically(path, text)
    verified = f"Verified on {len(requests)} recorded rows: {sum(map(len, requests))} requests and every answer match."
    return {
        "format": formats.RUN,
        "files": list(map(str, files)),
        "verified_rows": len(requests),
        "notes": [verified, *notes],
    }
