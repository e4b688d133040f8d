"""The OpenAPI description, derived from the declared operations."""

from collections.abc import Iterable

from wirebroker import __version__
from wirebroker.devtools.control.operation import REQUIRED, Download, Operation
from wirebroker.devtools.web.json_schema import Schema, Schemas
from wirebroker.devtools.web.replies import BINARY, JSON, Refusal


def describe(operations: Iterable[Operation], *, needs_token: bool) -> Schema:
    schemas = Schemas()
    refusal = _reply("Refused. The message names the cause.", Refusal, schemas)
    paths: dict[str, Schema] = {
        "/ready": {
            "get": {
                "operationId": "ready",
                "summary": "Whether Kafka clients are served.",
                "security": [],
                "responses": {"200": _text("They are."), "503": refusal},
            }
        },
        "/metrics": {
            "get": {
                "operationId": "metrics",
                "summary": "Metrics for Prometheus.",
                "responses": {"200": _text("In its text format."), "default": refusal},
            }
        },
    }
    for operation in operations:
        described = _operation(operation, schemas)
        described["responses"]["default"] = refusal
        paths.setdefault(operation.path, {})[operation.method.lower()] = described
    return {
        "openapi": "3.1.0",
        "info": {"title": "wirebroker", "version": __version__},
        "paths": paths,
        "security": [{"token": []}] if needs_token else [],
        "components": {
            "schemas": schemas.named,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(operation: Operation, schemas: Schemas) -> Schema:
    summary, _, more = operation.description.partition("\n\n")
    others = operation.other_fields
    places = {"path": operation.path_fields, "query": {} if operation.has_body else others}
    described: Schema = {
        "operationId": operation.run.__name__,
        "summary": summary,
        "description": more or summary,
        "tags": [operation.run.__module__.rpartition(".")[2]],
        "parameters": [
            {
                "name": name,
                "in": place,
                "required": field.default is REQUIRED,
                "schema": schemas.of_field(field, is_input=True),
            }
            for place, fields in places.items()
            for name, field in fields.items()
        ],
        "responses": {"204": {"description": "Done."}}
        if operation.result_type is None
        else {"200": _reply("Done.", operation.result_type, schemas)},
    }
    if operation.has_body and others:
        schema = schemas.of_fields(others, is_input=True)
        content = {JSON: {"schema": schema}}
        described["requestBody"] = {"required": bool(schema["required"]), "content": content}
    return described


def _reply(description: str, annotation: object, schemas: Schemas) -> Schema:
    if annotation is Download:
        return {"description": description, "content": {BINARY: {}}}
    schema = schemas.of(annotation, is_input=False)
    return {"description": description, "content": {JSON: {"schema": schema}}}


def _text(description: str) -> Schema:
    return {"description": description, "content": {"text/plain": {"schema": {"type": "string"}}}}
