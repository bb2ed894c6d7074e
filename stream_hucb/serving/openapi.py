"""The OpenAPI description, made from the models that check each call."""

from importlib.metadata import version
from typing import Any

from pydantic.json_schema import models_json_schema

from stream_hucb.events import Decision, Request
from stream_hucb.serving.bodies import MAX_BODY_BYTES, MAX_EVENTS, POSTED_EVENTS, SettingsChange
from stream_hucb.serving.preview import Preview
from stream_hucb.serving.replies import Problem, Receipt

type Schema = dict[str, Any]

_TIMESTAMP = {
    "type": ["integer", "string"],
    "description": "Epoch milliseconds or ISO 8601. Left out, it is the time at which the call arrives.",
}
_ERRORS = {
    400: "The body is not JSON.",
    401: "The key is missing or wrong.",
    403: "The call came from a page of another origin, or by a name that needs a key.",
    408: "The body took too long to arrive.",
    409: "The request_id was just used for someone else.",
    413: "The body is too large.",
    422: "A field is wrong.",
    503: "The server is overloaded, or cannot do this now. Try again.",
}


def describe_api() -> Schema:
    event = {"oneOf": [_named(model.__name__) for model in POSTED_EVENTS]}
    events = {"anyOf": [event, {"type": "array", "items": event, "maxItems": MAX_EVENTS}]}
    lines = {"application/x-ndjson": {"schema": {"type": "string", "description": "One event a line."}}}
    anything = _json({"type": "object"})
    paths = {
        "/v1/recommend": {
            "post": _operation(
                "recommend",
                "Choose a slate of items.",
                _json(_named("Decision")),
                (400, 401, 408, 409, 413, 422, 503),
                _json(_named("Request")),
            )
        },
        "/v1/events": {
            "post": _operation(
                "events",
                f"Store events, in at most {MAX_BODY_BYTES:,} bytes. The answer comes once they are durable.",
                _json(_named("Receipt")),
                (400, 401, 408, 413, 503),
                _json(events) | lines,
            )
        },
        "/v1/preview": {
            "post": _operation(
                "preview",
                "Try a request. Nothing is kept, counted or learned.",
                _json(_named("Preview")),
                (400, 401, 408, 413, 422, 503),
                _json(_named("Request")),
            )
        },
        "/v1/configure": {
            "post": _operation(
                "configure",
                "Change the settings of the running deployment.",
                anything,
                (400, 401, 408, 413, 422, 503),
                _json(_named("SettingsChange")),
            )
        },
        "/v1/status": {"get": _operation("status", "How the deployment is doing.", anything, (401, 503))},
        "/v1/examples": {"get": _operation("examples", "A few users and items.", anything, (401, 503))},
        "/ready": {"get": _operation("ready", "Whether calls can be answered now.", anything, (503,))},
        "/live": {"get": _operation("live", "Fails if only a restart would help.", anything, (503,))},
        "/metrics": {"get": _operation("metrics", "Metrics for Prometheus.", {"text/plain": {}}, (401,))},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "stream-hucb", "version": version("stream-hucb")},
        "paths": paths,
        "components": {
            "schemas": _schemas(),
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer", "description": "http.key"}},
        },
        "security": [{}, {"key": []}],
    }


def _schemas() -> Schema:
    models = (Request, *POSTED_EVENTS, SettingsChange, Decision, Preview, Receipt, Problem)
    _, document = models_json_schema(
        [(model, "validation") for model in models],
        ref_template="#/components/schemas/{model}",
    )
    schemas: Schema = document["$defs"]
    for model in (Request, *POSTED_EVENTS):
        schema = schemas[model.__name__]
        schema["properties"]["timestamp"] = _TIMESTAMP
        needed = [name for name in schema["required"] if name != "timestamp"]
        schema["required"] = [] if model is Request else ["type", *needed]
    return schemas


def _operation(
    name: str, summary: str, answer: Schema, errors: tuple[int, ...], body: Schema | None = None
) -> Schema:
    responses = {"200": {"description": "Done.", "content": answer}} | {
        str(status): {"description": _ERRORS[status], "content": _json(_named("Problem"))}
        for status in sorted((403, *errors))
    }
    operation = {"operationId": name, "summary": summary, "responses": responses}
    return operation | ({"requestBody": {"required": True, "content": body}} if body else {})


def _named(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _json(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}
