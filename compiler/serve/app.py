"""The routes, and their OpenAPI document."""

import asyncio
import time
from typing import Any

import anyio
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException

from burnish import __version__
from burnish.run.traffic import Record
from burnish.runtime.prompts import Field
from burnish.runtime.results import FAILED_CHECK
from burnish.serve import chat
from burnish.serve.errors import STATUSES, Error, Failure
from burnish.serve.gate import Gate, Limits
from burnish.serve.inputs import InputReader, object_schema, validate
from burnish.serve.service import Service
from burnish.signatures.fields import fields_of

_ROUTES = "POST /run, POST /v1/chat/completions, GET /v1/models, GET /health and GET /openapi.json"
_MARK = Field(FAILED_CHECK, {"type": "string"}, "What the check says, if the answer fails it.")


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

    @app.post("/run", openapi_extra=_described("Inputs", _json("Outputs")))
    async def run(request: Request) -> Response:
        """The outputs for one query's inputs."""
        record = await answer(reader.read(await request.body()))
        return JSONResponse(record.outputs, headers={"X-Request-Id": record.id})

    @app.post("/v1/chat/completions", openapi_extra=_described("ChatRequest", {"content": {"text/event-stream": {}}}))
    async def chat_completions(request: Request) -> Response:
        """The same, for OpenAI's clients. The last message holds the one input, or a JSON object of several."""
        asked = validate(chat.ChatRequest, await request.body(), "invalid_request")
        record = await answer(chat.inputs_in(asked, reader, inputs))
        whole, headers = chat.completion(record, service.name, outputs), {"X-Request-Id": record.id}
        if asked.stream:
            return Response(chat.events(whole, asked.stream_options), headers=headers, media_type="text/event-stream")
        return JSONResponse(whole, headers=headers)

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
        [(chat.ChatRequest, "validation"), (Error, "validation")], ref_template="#/components/schemas/{model}"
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
