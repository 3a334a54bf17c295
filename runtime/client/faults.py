"""What a server's error means. Every way to a model has its errors read here."""

import random
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from burnish.runtime.errors import ModelError, Outage
from burnish.runtime.messages import Reply

LONGEST_WAIT = 65.0  # a limit by the minute is waited out
MAX_RETRY_AFTER = 20.0  # a longer delay than that is not, and the server is asked again this soon

# OpenAI's code and words, vLLM's wordings, llama.cpp's type and words, Anthropic's, Gemini's and Ollama's.
_OVERFLOW = (
    r"context_length_exceeded|maximum context length|longer than the maximum model length"
    r"|model's context length|exceed_context_size_error|context size has been exceeded"
    r"|exceed(?:s|ed)? (?:the )?(?:available context size|(?:max )?context (?:window|length|limit))"
    r"|prompt (?:is )?too long|input token count.{0,40}exceeds the maximum|longer than the context length"
)
_BLOCKED = r"content_filter|content_policy_violation|invalid_prompt|requires moderation|(?:input|prompt) was flagged"
_NO_CREDIT = r"insufficient_quota|billing_hard_limit|credit balance is too low"


@dataclass(eq=False)
class RetryableError(Exception):
    """A failure worth another try. It is `billed` if the server may have charged; an interrupted `reply` says how much.

    It is `suspect` if the request itself may be the cause, as it cannot be of a rate limit or a closed port.
    """

    cause: str
    billed: bool = False
    suspect: bool = False
    status: int = 0
    retry_after: float = 0.0
    reply: Reply | None = None

    def __post_init__(self) -> None:
        self.cause = self.cause.rstrip(". ")

    def delay(self, attempt: int) -> float:
        """Seconds to wait: exponential with jitter, or what the server asked for, up to a limit."""
        backoff: float = min(0.1 * 2**attempt, 8.0) * random.uniform(0.5, 1.0)
        return max(backoff, self.retry_after if self.retry_after <= LONGEST_WAIT else MAX_RETRY_AFTER)


class Rejected(ModelError):
    """A request was turned down, for its own fault or for one that all share. `cure` is for the latter."""

    suspect = True

    def __init__(self, cause: str, cure: str) -> None:
        self.cause = cause.rstrip(". ")
        super().__init__(f"{self.cause}. {cure}")


class ServerError(Exception):
    """An error as the server sent it. `headers` has its names in lower case."""

    def __init__(self, status: int, text: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status)
        self.text, self.headers = text, headers or {}
        of_request = status == 500 and self.says("schema conversion failed|system role|must alternate")  # llama.cpp
        self.status = 400 if of_request else status

    def says(self, pattern: str) -> re.Match[str] | None:
        return re.search(pattern, self.text, re.IGNORECASE)

    def problem(self) -> str | None:
        """The reply's problem, for an error that is about this one request and that no retry would mend."""
        if self.status in (400, 413, 422, 500) and self.says(_OVERFLOW):
            return "overflow"
        if self.status in (400, 403) and self.says(_BLOCKED):
            return "refused"
        return "thinking" if self.status == 400 and self.says("model output limit was reached") else None

    def explained(self, name: str, keys: Iterable[str]) -> Exception:
        """What to raise for any other error of the model `name`. No key is in it."""
        status = self.status
        cause = f"{name} answered HTTP {status}: {without_keys(self.text, keys)}"
        # Gemini words all its limits like OpenAI's lack of credit.
        google = self.says("RESOURCE_EXHAUSTED|googleapis|google.dev|retry ?(?:in|delay)")
        if status == 402 or self.says(_NO_CREDIT) or (self.says("exceeded your current quota") and not google):
            return ModelError(f"{name} has no quota left. Add credit, then run the same command again.")
        if status == 429 and google and self.says(r'limit: 0\b|"quotaValue": ?"0"'):
            return ModelError(f"{name} has a quota of zero on this plan. Turn on billing, or choose another model.")
        if status == 429 and self.says(r'"quotaId": ?"[^"]*PerDay'):
            return Outage(f"{name} has used up its daily quota. Run the same command when that is renewed.")
        # These replies are left out: servers quote part of the key in them.
        if status == 401 or self.says("API_KEY_INVALID|API key not valid"):
            return ModelError(f"{name} refused the key (HTTP {status}). Check the key, or the variable in api_key_env.")
        if status == 403:
            return Rejected(f"{name} answered HTTP 403", "It refused the key, or the key may not use this model.")
        if status == 407:
            return ModelError("The proxy wants other credentials (HTTP 407). Put them in its URL, in HTTPS_PROXY.")
        if (status in (408, 409, 425, 429) and not self.says("Request too large")) or status >= 500:
            billed = status in (504, 524) or '"choices"' in self.text
            suspect = status not in (409, 425, 429, 503, 529)  # these say that the server is busy
            return RetryableError(cause, billed=billed, suspect=suspect, status=status, retry_after=self.wait())
        if status >= 400 and status not in (404, 405):
            return Rejected(cause, "Check the model's name and settings.")
        return ModelError(
            f"{cause} Check the model's name, which is sent as it is, and any base_url (it usually ends in /v1)."
        )

    def wait(self) -> float:
        """The seconds that the server asks for, in a header or in the body."""
        from email.utils import mktime_tz, parsedate_tz

        number = r"\d{1,9}(?:\.\d+)?"
        for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
            if re.fullmatch(number, self.headers.get(header, "").strip()):
                return float(self.headers[header]) * unit
        if moment := parsedate_tz(self.headers.get("retry-after", "")):
            return mktime_tz(moment) - time.time()
        said = self.says(rf'(?:(?:retry|try again) (?:in|after) |"retryDelay": ?")((?:{number} ?(?:ms|[hms]))+)')
        units = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}
        parts = re.findall(rf"({number}) ?(ms|[hms])", said[1].lower() if said else "")
        return sum(float(amount) * units[unit] for amount, unit in parts)


def without_keys(text: str, keys: Iterable[str]) -> str:
    """The opening of a server's text, on one line."""
    for key in filter(None, keys):
        text = text.replace(key, "[key]")
    return " ".join(text.split())[:400]
