"""Taking a model's thinking out of its reply, however the model marks it."""

import re
from collections.abc import Collection

from burnish.runtime.replies.markup import find_fences

# The marks that models are trained to write: how a block opens, and how it closes.
_THINKING_MARKS = (
    (r"<(?:\w{1,12}:)?think ?>", r"</(?:\w{1,12}:)?think ?>"),
    (r"\[THINK\]", r"\[/THINK\]"),
    (r"◁think▷", r"◁/think▷"),
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),
    (r"<\|think(?:ing)?\|>", r"<\|(?:/|end_?)think(?:ing)?\|>"),
    (r"<\|channel>thought", r"<channel\|>"),
    (
        r"(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>",
        r"(?:<\|end\|>\s{0,4})?(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>|(?<![\w ])assistantfinal",
    ),
    (r"Here are my reasoning steps:(?=.*?\[BEGIN FINAL)", r"\[BEGIN FINAL RESPONSE\]"),
    (r"Here is my thought process:(?=.*?Here is my response:)", r"(?<=\n)Here is my response:"),
    (r"Thinking\.\.\.\n(?=.*?done thinking)", r"\.\.\.done thinking\."),
)
_THINKING_ANSWER_MARKS = (
    r"\A\s*<\|(?:begin_of_solution|START_RESPONSE)\|>|<\|(?:end_of_solution|END_RESPONSE|return|end)\|>\s*\Z"
    r"|<\|(?:begin|end)_of_box\|>|\[END FINAL RESPONSE\]"
)
# The tags that prompts ask for. A signature may have a field of such a name, so only the parser takes them out.
THINKING_TAGS = (
    "thinking", "thought", "thoughts", "reasoning", "reflection", "analysis", "scratchpad", "scratch_pad",
    "inner_monologue",
)  # fmt: skip
_THINKING_FENCE = r"(?i)\s{0,8}(?:`{3,9}|~{3,9}) ?(?:think(?:ing)?|thoughts?|reasoning) {0,8}\r?\n"
_THINKING_MOST_BLOCKS = 20


def split_thinking(text: str, tags: Collection[str] = ()) -> tuple[str, str]:
    """The thinking in `text`, with its marks, and the rest. A block that never closes takes all that follows it.

    A mark that is quoted, fenced or in the middle of a sentence is being talked about, and stays.
    """
    if re.match(_THINKING_FENCE, text) and (fences := find_fences(text)):
        return text[: fences[0].end].strip(), text[fences[0].end :].strip()
    marks = [*_THINKING_MARKS, *((rf"<{tag}>|\[{tag}\](?=.*?\[/{tag}\])", rf"</{tag}>|\[/{tag}\]") for tag in tags)]
    openings, closings = map("|".join, zip(*marks, strict=True))
    if not (re.search(closings, text, re.IGNORECASE) or re.match(rf"(?is)\s{{0,20}}(?:{openings})", text)):
        return "", text  # most replies hold no mark
    thoughts: list[str] = []
    for opening, closing in marks:
        while len(thoughts) < _THINKING_MOST_BLOCKS and (block := _thinking_block(text, opening, closing)):
            thoughts.append(text[block[0] : block[1]])
            text = text[: block[0]] + text[block[1] :].lstrip()
    if thoughts:
        text = re.sub(_THINKING_ANSWER_MARKS, "", text).strip()
        text = re.sub(r"(?is)\A<(output|response)>\s*([^<]*?)\s*</\1>\Z", r"\2", text)
    return "\n".join(thoughts), text


def _thinking_block(text: str, opening: str, closing: str) -> tuple[int, int] | None:
    close = re.search(closing, text, re.IGNORECASE)
    # Without a closing mark, only the reply's very start can open a block.
    found = (re.search if close else re.match)(rf"(?is)\s{{0,20}}(?:{opening})", text)
    if found and not (close and close.start() < found.start()):
        before = text[: found.start()]
        apart = not before.strip() or "\n" in found[0][: -len(found[0].lstrip())] or before[-1] in ".!?。"
        if not apart or before.count("```") % 2 or before.lstrip()[:1] in ("{", "[", "<"):
            return None
        return found.end() - len(found[0].lstrip()), close.end() if close else len(text)
    if close is None or close[0][0] == "H":
        return None
    # Some chat templates write the opening mark into the prompt.
    before, after = text[: close.start()], text[close.end() :]
    quoted = before[-1:] in ("`", '"', "'") and after[:1] == before[-1:]
    in_sentence = re.search(r"\w \Z", before[-2:]) and re.match(r" [a-z]|[.,]", after)
    in_json = re.match(r'\s*(?:\{\s*"|\[\s*["{])', before) and before.count('"') % 2
    return None if quoted or in_sentence or in_json or before.count("```") % 2 else (0, close.end())
