"""Which format can carry a program. Advice and `burnish export` go by the same rules."""

from burnish.exports.own_loop import loop_source
from burnish.programs.method import TaskTraits
from burnish.programs.methods import METHODS, Direct
from burnish.programs.saved import SavedProgram
from burnish.runtime.constraints import unenforced_keywords
from burnish.runtime.errors import InputError

FORMATS = ("python", "json", "markdown", "prompty", "dspy")


def is_one_pass(saved: SavedProgram) -> bool:
    return METHODS[saved.program].loop is Direct.loop


def refusal(saved: SavedProgram, kind: str, *, check_is_stored: bool) -> str | None:
    """Why a format cannot hold a program, and what to use."""
    if saved.parts and saved.module_state is not None:
        return (
            f"This is a {saved.program} of your own module, which no export can run. "
            "Use burnish.load(RUN, module=YourModule())."
        )
    if saved.parts and kind != "python":
        parts = saved.evidence.get("candidate", "").partition(":")[2].replace(",", ", ")
        return f"A {saved.program} is a loop, which only --format python holds. Or give --candidate one of: {parts}."
    if saved.module_state is not None:
        return _module_refusal(saved, kind)
    draft = saved.prompts["draft"]
    if kind == "dspy":
        return (
            "--format dspy is the state of a task's own module, and this program has none. "
            "Use --format python, or burnish.load(RUN), which gives a dspy.Module."
        )
    if kind == "python":
        if saved.needs_function and not check_is_stored:
            return (
                "This program's check is a lambda, a closure or an object, so it cannot be copied. "
                "Define it at the top of a file and compile again, or use burnish.load(RUN, check=...)."
            )
        for item in draft.outputs:
            if item.name not in saved.validated and (keywords := unenforced_keywords(item.schema)):
                return (
                    f"The schema of {item.name} has rules that no export enforces: {', '.join(sorted(keywords))}. "
                    "Move them to a check and compile again, or use burnish.load(RUN) or burnish serve."
                )
        try:
            for part in saved.tree():
                loop_source(METHODS[part.program])
        except InputError as error:
            return str(error)
    elif any(item.form for item in draft.inputs):
        return "This program sends turns, tools or images, which a template cannot hold. Use --format python."
    elif not METHODS[saved.program].model_roles(saved.settings, TaskTraits()):
        return "This program calls no model, so it has no prompt to write. Use --format python."
    elif kind == "prompty" and draft.shots:
        return "This program chooses its demos for each query, which a Prompty file cannot. Use --format python."
    elif kind == "json" and draft.narrow:
        return "This program chooses the labels to offer for each query, which a template cannot. Use --format python."
    return None


def _module_refusal(saved: SavedProgram, kind: str) -> str | None:
    load = "burnish.load(RUN, module=YourModule()" + (", check=your_check)" if saved.needs_function else ")")
    if kind in ("json", "markdown") or (kind == "dspy" and is_one_pass(saved)):
        return None
    if is_one_pass(saved):
        return f"This program is your own module, whose code no export holds. Use --format dspy, or {load}."
    return (
        f"This program is a loop around your own module, which no export can run. Use {load}. --format json or "
        "markdown writes its prompts, and --format dspy takes a --candidate whose id starts with direct."
    )


def best_format(saved: SavedProgram, *, check_is_stored: bool) -> str | None:
    """The format in which a program runs without burnish; failing that, one that shows its prompts."""
    kinds = ("python", "dspy", "markdown")
    return next((kind for kind in kinds if not refusal(saved, kind, check_is_stored=check_is_stored)), None)
