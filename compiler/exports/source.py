"""What an export is made from: a saved program, and the rest of its run."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from burnish.models.ledger import stored_address
from burnish.models.roles import is_embedded, remote_for
from burnish.programs.program import Program
from burnish.programs.saved import SavedProgram, method_of
from burnish.run.folder import RunFolder
from burnish.run.opened import task_of
from burnish.run.programs import is_trained, read_program, say_which
from burnish.run.record import StoredRecord
from burnish.run.task_files import code_file
from burnish.runtime.client.endpoint import Address
from burnish.runtime.errors import InputError
from burnish.signatures.fields import signature_of
from burnish.task.loaded import LoadedTask
from burnish.task.schema import IN_PYTHON, Task

# What leads from a provider's own API to the one in OpenAI's chat format.
_CHAT_SUFFIXES = {"": "", "openai": "", "anthropic": "/v1", "gemini": "/openai", "azure": "/openai/v1"}


@dataclass(frozen=True)
class Source:
    """`record` is the run's task.json; `recorded` pairs some validation inputs with the program's outputs."""

    run: RunFolder
    saved: SavedProgram
    task: Task
    record: StoredRecord
    recorded: list[tuple[dict[str, Any], dict[str, Any] | None]]

    @cached_property
    def loaded(self) -> LoadedTask:
        loaded = LoadedTask(self.task if self.saved.module_state is None else task_of(self.run.path, self.candidate))
        if loaded.task.signature == IN_PYTHON:  # its rules need only the fields
            draft = self.saved.prompts["draft"]
            loaded.signature = signature_of(draft.inputs, draft.outputs, draft.instruction)
        return loaded

    @property
    def candidate(self) -> str:
        return self.saved.evidence["candidate"]

    @property
    def methods(self) -> list[type[Program]]:
        """The program's method, and those of its parts."""
        return [method_of(part, str(self.run.path)) for part in self.saved.tree()]

    @property
    def has_validators(self) -> bool:
        """Whether an output has validators, and the run holds their code."""
        return bool(self.saved.validated) and self.task.signature != IN_PYTHON

    def folder_of(self, key: str) -> Path:
        """Where the task's check or signature was. One given in Python names no file: there, where the compile ran."""
        return self.task.base / Path(code_file(self.record, key)).parent

    def address(self, role: str) -> Address:
        """How the run reached a model, with what it had to adapt. Only variables' names are here, never keys."""
        spec = self.task.model_for(role)
        name = str(spec.model)
        found = stored_address(self.run.ledger, self.record["identities"].get(role, ""))
        if found is None and (is_embedded(spec) or name.endswith(IN_PYTHON)):
            found = Address(name.removesuffix(f" {IN_PYTHON}").split("/", 1)[-1])
        found = found or remote_for(spec, "unused").learned_address()
        return replace(found, api_key_env=spec.api_key_env, timeout=spec.timeout, patience=spec.patience)

    def chat_url(self, role: str) -> str | None:
        """Where a model answers in OpenAI's chat format, for the exports that know no other."""
        address = self.address(role)
        suffix = _CHAT_SUFFIXES.get(address.protocol.removesuffix("-chat"))
        if suffix is None or not address.base_url:
            return None
        return address.base_url.rstrip("/").removesuffix(suffix) + suffix

    def models(self) -> dict[str, dict[str, Any]]:
        """The Address of each model role in use."""
        return {role: vars(self.address(role)) for role in self.saved.model_names()}

    def calls_own_api(self) -> bool:
        """Whether some model is reached by another protocol than OpenAI's chat format."""
        return any(model["protocol"] or model["quirks"].get("tools_on_responses") for model in self.models().values())

    def facts(self) -> dict[str, str]:
        """What the program is, and what is known of it."""
        evidence = self.saved.evidence
        if test := evidence.get("test"):
            low, high = test["interval"]
            score = f"{test['score']:.1%} on {test['n']} test rows (95% interval {low:.1%} to {high:.1%})"
            score += f"; verdict: {evidence['verdict']}" if "verdict" in evidence else ""
        else:
            seen = evidence["validation"]
            score = f"not tested on held-out rows; {seen['score']:.1%} on {seen['rows']} validation rows"
        return {
            "Task": self.saved.name,
            "Candidate": evidence["candidate"],
            "Model": evidence["model"],
            "Score": score,
            "Data hash": ", ".join(f"{name} {part['hash']}" for name, part in evidence["data"].items()),
            "Versions": ", ".join(f"{name} {number}" for name, number in evidence["versions"].items()),
        }


def read_source(path: Path, candidate: str | None) -> Source:
    if is_trained(path):
        raise InputError(f"{path} holds trained weights, which no prompt can carry. Use burnish.load or `burnish run`.")
    if path.is_file():
        raise InputError(f"{path} is a file. Export needs the run's folder, whose ledger it is verified against.")
    if not (run := RunFolder(path)).has("program.json"):
        raise InputError(f"{path} holds no finished compile. Run `burnish compile TASK --out {path}` first.")
    saved = None if "oracle" in (candidate or "") else read_program(path, candidate)
    task = run.task()  # it may name plugins, which define the method
    if saved is None or method_of(saved, str(path)).reads_labels(saved.settings):
        raise InputError("An oracle reads labels, which production lacks. Export a candidate whose gate is verifier.")
    say_which(path, saved)
    called = dict.fromkeys(str(task.model_for(role).model) for role in saved.model_names())
    saved.evidence["model"] = ", ".join(name.removesuffix(f" {IN_PYTHON}") for name in called) or "none"
    with run.reading("candidates.json") as stored:
        recorded = list(
            zip(stored["inputs"], stored["candidates"][saved.evidence["candidate"]]["outputs"], strict=False)
        )
    source = Source(run, saved, task, cast(StoredRecord, run.read("task.json")), recorded)
    with run.reading("program.json"):
        source.facts()  # only now is its evidence read
    return source
