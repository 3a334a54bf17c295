"""The routes, and their OpenAPI document."""

import asyncio
import time
from typing import Any

import anyio
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException

from burnish import __version__
from burnish.evals.data.chat_formats import chat_request
from burnish.run.traffic import Record
from burnish.runtime.errors import InputError
from burnish.runtime.prompts import Field
from burnish.runtime.results import FAILED_CHECK
from burnish.serve import chat, responses
from burnish.serve.errors import STATUSES, Error, Failure
from burnish.serve.gate import Gate, Limits
from burnish.serve.inputs import InputReader, object_schema, validate
from burnish.serve.service import Service
from burnish.signatures.fields import fields_of, is_chat

_ROUTES = "POST /run, /v1/chat/completions and /v1/responses, GET /v1/models, GET /health and GET /openapi.json"
_MARK = Field(FAILED_CHECK, {"type": "string"}, "What the check says, if the answer fails it.")
_EVENTS: dict[str, Any] = {"content": {"text/event-stream": {}}}


class ChatRequest(BaseModel, extra="allow"):
    """A request in OpenAI's chat format."""

    messages: list[dict[str, Any]]
    stream: bool | None = None


class ResponsesRequest(BaseModel, extra="allow"):
    """A request in the format of OpenAI's Responses API."""

    input: str | list[dict[str, Any]]
    stream: bool | None = None


def _json(schema: str) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{schema}"}}}}


def _described(body: str, answer: dict[str, Any]) -> dict[str, Any]:
    """A route's entry in the document. The routes read their own bodies, since FastAPI would coerce the values."""
    errors = {status: [code for code in STATUSES if STATUSES[code] == status] for status in STATUSES.values()}
    responses = {str(status): {"description": ", ".join(codes), **_json("Error")} for status, codes in errors.items()}
    return {"requestBody": {"required": True, **_json(body)}, "responses": {"200": answer, **responses}}


def make_app(service: Service, limits: Limits, key: str | None) -> FastAPI:
    # FastAPI's own documentation pages would load their scripts from the internet.
    app = FastAPI(title=service.name, version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Gate, limits=limits, key=key)
    inputs, outputs = fields_of(service.signature)
    reader, threads, started = InputReader(service.signature), anyio.CapacityLimiter(limits.requests), int(time.time())

    async def answer(given: dict[str, Any]) -> Record:
        try:
            return await anyio.to_thread.run_sync(service.answer, given, abandon_on_cancel=True, limiter=threads)
        except asyncio.CancelledError:
            service.abandoned = True
            raise Failure("shutting_down", "The server stopped before the answer was ready. Try again.") from None

    @app.exception_handler(HTTPException)
    async def no_such_route(_: Request, error: HTTPException) -> Response:
        response = Failure(
            "method_not_allowed" if error.status_code == 405 else "not_found", f"Use {_ROUTES}."
        ).response()
        response.headers.update(error.headers or {})
        return response

    async def ask(request: Request, form: type[BaseModel]) -> tuple[dict[str, Any], Record]:
        """A request in one of OpenAI's formats, and the answer to it."""
        body = validate(form, await request.body(), "invalid_request").model_dump(exclude_unset=True)
        try:
            given = chat.inputs_in(body if form is ChatRequest else chat_request(body), service.signature, reader)
        except InputError as error:
            raise Failure("invalid_request", str(error)) from None
        except (LookupError, TypeError, AttributeError, ValueError):
            raise Failure("invalid_request", "The body is not a request in this route's format.") from None
        return body, await answer(given)

    def reply(record: Record, whole: Any, events: str | None = None) -> Response:
        headers = {"X-Request-Id": record.id}
        return Response(events, 200, headers, "text/event-stream") if events else JSONResponse(whole, 200, headers)

    @app.post("/run", openapi_extra=_described("Inputs", _json("Outputs")))
    async def run(request: Request) -> Response:
        """The outputs for one query's inputs."""
        if is_chat(service.signature):
            _, record = await ask(request, ChatRequest)
        else:
            record = await answer(reader.read(await request.body()))
        return reply(record, record.outputs)

    @app.post("/v1/chat/completions", openapi_extra=_described("ChatRequest", _EVENTS))
    async def chat_completions(request: Request) -> Response:
        """The same, for OpenAI's clients. Unless the task is a chat, the user's message holds its inputs."""
        body, record = await ask(request, ChatRequest)
        whole = chat.completion(record, service.name, outputs)
        return reply(record, whole, body.get("stream") and chat.events(whole, body.get("stream_options")))

    @app.post("/v1/responses", openapi_extra=_described("ResponsesRequest", _EVENTS))
    async def create_response(request: Request) -> Response:
        """The same, for clients of the Responses API. No earlier response is kept."""
        body, record = await ask(request, ResponsesRequest)
        whole = responses.response(chat.completion(record, service.name, outputs), body)
        return reply(record, whole, body.get("stream") and responses.events(whole))

    @app.get("/v1/models")
    async def models() -> Response:
        """The task's name, as the one model."""
        model = {"id": service.name, "object": "model", "created": started, "owned_by": "burnish"}
        return JSONResponse({"object": "list", "data": [model]})

    @app.get("/health")
    async def health() -> Response:
        """Whether the server is up. It needs no key, and calls no model."""
        return JSONResponse({"status": "ok"})

    _, named = models_json_schema(
        [(form, "validation") for form in (ChatRequest, ResponsesRequest, Error)],
        ref_template="#/components/schemas/{model}",
    )
    document = app.openapi()  # FastAPI keeps this dictionary, and serves it
    document["components"] = {
        "schemas": named["$defs"]
        | {
            "Inputs": object_schema("Inputs", inputs, reader.required),
            "Outputs": object_schema("Outputs", [*outputs, _MARK], [item.name for item in outputs]),
        }
    }
    if key:
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}]
    return app
