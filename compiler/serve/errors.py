"""Every way in which a request can fail, in the form that OpenAI's clients read."""

from typing import Literal

from pydantic import BaseModel
from starlette.responses import JSONResponse

Code = Literal[
    "invalid_request",
    "context_length_exceeded",
    "invalid_api_key",
    "foreign_origin",
    "not_found",
    "method_not_allowed",
    "body_timeout",
    "body_too_large",
    "invalid_inputs",
    "too_many_requests",
    "insufficient_quota",
    "program_error",
    "model_error",
    "unreadable_reply",
    "broken_rule",
    "shutting_down",
]
STATUSES: dict[Code, int] = {
    "invalid_request": 400,
    "context_length_exceeded": 400,
    "invalid_api_key": 401,
    "foreign_origin": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "body_timeout": 408,
    "body_too_large": 413,
    "invalid_inputs": 422,
    "too_many_requests": 429,
    "insufficient_quota": 429,
    "program_error": 500,
    "model_error": 502,
    "unreadable_reply": 502,
    "broken_rule": 502,
    "shutting_down": 503,
}
# OpenAI's clients try again after any 429 or 5xx, and each try would be paid for or refused like the first.
_FINAL = {"X-Should-Retry": "false"}
_HEADERS: dict[Code, dict[str, str]] = {
    "invalid_api_key": {"WWW-Authenticate": "Bearer"},
    "too_many_requests": {"Retry-After": "1"},
    "insufficient_quota": _FINAL,
    "program_error": _FINAL,
    "unreadable_reply": _FINAL,
    "broken_rule": _FINAL,
}


class ErrorDetail(BaseModel):
    message: str
    type: Literal["invalid_request_error", "server_error"]
    code: Code


class Error(BaseModel):
    error: ErrorDetail


class Failure(Exception):
    """A request that gets no answer. Its message goes to the client."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code

    def response(self) -> JSONResponse:
        status = STATUSES[self.code]
        kind = "server_error" if status >= 500 else "invalid_request_error"
        body = {"error": {"message": str(self), "type": kind, "code": self.code}}
        return JSONResponse(body, status, _HEADERS.get(self.code))
