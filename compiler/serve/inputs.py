"""A request's JSON as typed values, and the schemas that describe it."""

from collections.abc import Collection, Sequence
from typing import Any, TypeVar

import pydantic
import pydantic_core

from burnish.runtime.prompts import Field
from burnish.serve.errors import Code, Failure
from burnish.signatures.fields import json_type

M = TypeVar("M", bound=pydantic.BaseModel)
_CONFIG = pydantic.ConfigDict(allow_inf_nan=False, cache_strings=False)  # or pydantic would keep users' short texts


def validate(model: type[M], body: str | bytes, code: Code) -> M:
    """`body` as `model`. No value is coerced, so what the schema forbids is refused."""
    try:
        pydantic_core.from_json(body, allow_inf_nan=False, cache_strings=False)
        return model.model_validate_json(body, strict=True)
    except pydantic.ValidationError as error:
        faults = (
            f"{'.'.join(map(str, item['loc']))[:100] or 'The body'}: {item['msg']}" for item in error.errors()[:5]
        )
        raise Failure(code, "; ".join(faults) + ".") from None
    except ValueError as error:
        raise Failure("invalid_request", f"The body is not JSON: {error}.") from None


class InputReader:
    """Reads a signature's inputs from a JSON object. Other keys are left out, as other columns are in `run`."""

    def __init__(self, signature: Any) -> None:
        fields = signature.input_fields
        self.names = list(fields)
        self.required = [name for name, info in fields.items() if info.is_required()]
        # An input may share its name with an attribute of pydantic's, so the names are only aliases.
        described: dict[str, Any] = {
            f"input_{name}": (json_type(info), pydantic.Field(... if info.is_required() else None, alias=name))
            for name, info in fields.items()
        }
        self._model = pydantic.create_model("Inputs", __config__=_CONFIG, **described)

    def read(self, body: str | bytes, code: Code = "invalid_inputs") -> dict[str, Any]:
        given = validate(self._model, body, code)
        return {name.removeprefix("input_"): value for name, value in given if name in given.model_fields_set}


def object_schema(name: str, fields: Sequence[Field], required: Collection[str]) -> dict[str, Any]:
    """The schema of an object with `fields`, to stand under `name` in an OpenAPI document."""

    def moved(part: Any, home: str) -> Any:
        if isinstance(part, list):
            return [moved(item, home) for item in part]
        if not isinstance(part, dict):
            return part
        copy = {key: moved(value, home) for key, value in part.items()}
        is_local = isinstance(copy.get("$ref"), str) and copy["$ref"].startswith("#")
        return copy | {"$ref": home + copy["$ref"][1:]} if is_local else copy

    properties = {
        item.name: moved(item.schema, f"#/components/schemas/{name}/properties/{item.name}")
        | ({"description": item.description} if item.description else {})
        for item in fields
    }
    return {"title": name, "type": "object", "properties": properties, "required": list(required)}
