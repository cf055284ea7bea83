"""The OpenAPI document of the router or of one colony, with each intent's real schemas."""

import re
from importlib.metadata import version
from typing import Any

from colonyforge.api import OPERATIONS, Operation, calls
from colonyforge.contracts import Schema
from colonyforge.errors import ColonyError
from colonyforge.router.project import Project, routes_of
from colonyforge.router.routes import Route
from colonyforge.server.wire import HEADER_ARGUMENTS, STATUS, STATUS_OF

_TEXT = {"type": "string"}
_COUNTS = ("model_calls", "reused_steps", "input_tokens", "output_tokens")


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def answer_schema(result: Schema = True) -> dict[str, Any]:
    return _object(
        status={"const": "ok"},
        result=result,
        evidence_id=_TEXT,
        colony=_TEXT,
        valid_until={"type": "string", "format": "date-time"},
        usage=_object(**dict.fromkeys(_COUNTS, {"type": "integer"})),  # noqa: RUF024
    )


ERROR_SCHEMA = _object(
    status={"const": "error"},
    error=_object(code={"enum": list(STATUS_OF)}, message=_TEXT, details={"type": "object"}),
)


def document(project: Project | None, colony: str | None = None) -> dict[str, Any]:
    """Without a project, the operations alone."""
    schemas: dict[str, Any] = {"Error": ERROR_SCHEMA}
    paths: dict[str, Any] = {}
    for operation in OPERATIONS:
        described = _describe(operation, schemas)
        if operation is calls.execute:
            _add_intents(described, _routes(project, colony) if project else [], schemas)
        paths.setdefault(operation.path, {})[operation.method.lower()] = described
    health = {"summary": "Whether it can answer.", "responses": {"200": _content({})}}
    paths["/healthz"] = {"get": health | {"security": []}}
    title = f"Colony {colony}" if colony else "Colonyforge router"
    return {
        "openapi": "3.1.0",
        "info": {"title": title, "version": version("colonyforge")},
        "paths": paths,
        "security": [{"token": []}],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _routes(project: Project, colony: str | None) -> list[Route]:
    routes = routes_of(project.catalogue())
    routes += [other for route in routes for other in route.fallback if colony]
    chosen = {(r.intent, r.version): r for r in routes if colony in (None, r.colony.name)}
    if colony and not chosen and colony not in project.colonies:
        raise ColonyError("not_found", f"There is no colony '{colony[:100]}'.")
    return list(chosen.values())


def _describe(operation: Operation, schemas: dict[str, Any]) -> dict[str, Any]:
    name = operation.function.__name__
    _embed(operation.signature.contract.schema, name, schemas)
    body, parameters = schemas[name], []
    required = body.get("required", [])
    places = {field: (field, "query") for field in body["properties"] if operation.method == "GET"}
    places |= {field: (field, "path") for field in re.findall(r"{(\w+)}", operation.path)}
    places |= {
        field: (key.decode().title(), "header")
        for key, field in HEADER_ARGUMENTS.items()
        if field not in places
    }
    for field, (spelled, place) in places.items():
        if schema := body["properties"].pop(field, None):
            needed = {"required": field in required}
            parameters.append({"name": spelled, "in": place, "schema": schema} | needed)
    body["required"] = [field for field in required if field not in places]
    refusals = {
        str(status): _content(_ref("Error"), ", ".join(codes))
        for status, codes in STATUS.items()
        if status >= 400
    }
    described: dict[str, Any] = {
        "operationId": name,
        "summary": operation.summary,
        "description": f"Roles: {', '.join((*operation.roles, 'admin'))}.",
        "parameters": parameters,
        "responses": {str(operation.status): _content({"type": "object"})} | refusals,
    }
    if operation.path.endswith(("/execute", "/resume")):
        later = _object(status={"enum": ["waiting", "started"]}, run_id=_TEXT)
        described["responses"]["202"] = _content(later, "It waits for a person, or has started.")
        rejected = _object(
            status={"const": "rejected"}, reason={"enum": ["fact_mismatch", "intent_mismatch"]}
        )
        refusals["422"]["content"]["application/json"]["schema"] = {
            "anyOf": [_ref("Error"), rejected]
        }
    if operation.path.endswith("/events"):
        described["responses"]["200"] = {
            "description": "Events.",
            "content": {"text/event-stream": {}},
        }
    if operation.method != "GET":
        described["requestBody"] = _content(_ref(name), "The arguments.")
    return described


def _add_intents(described: dict[str, Any], routes: list[Route], schemas: dict[str, Any]) -> None:
    requests, results = [], []
    for route in routes:
        name = f"{route.intent}.{route.version}"
        given = _embed((route.input or route.forge.input).schema, f"{name}.input", schemas)
        results.append(
            _embed((route.output or route.forge.output).schema, f"{name}.output", schemas)
        )
        request = _object(intent={"const": route.intent}, input=given)
        if route.evidence:
            request["properties"]["evidence"] = _object(**dict.fromkeys(route.evidence, _TEXT))
            request["required"].append("evidence")
        request["properties"]["version"] = {"const": str(route.version)}
        requests.append({"title": name, "description": route.forge.description} | request)
    described["responses"]["200"] = _content(answer_schema({"anyOf": results} if results else True))
    if requests:
        choices = {"anyOf": [*requests, {"title": "Free text"} | _object(text=_TEXT)]}
        described["requestBody"] = _content({"allOf": [_ref("execute"), choices]}, "The request.")


def _embed(schema: Schema, name: str, schemas: dict[str, Any]) -> dict[str, str]:
    """Put a schema among the components, with its references to itself still pointing there."""
    name = re.sub(r"[^A-Za-z0-9._-]", lambda letter: f"u{ord(letter[0]):x}", name)

    def rebase(part: Any, top: bool = False) -> Any:
        if isinstance(part, list):
            return [rebase(item) for item in part]
        if not isinstance(part, dict) or isinstance(part.get("$id"), str):
            return part  # an `$id` is a base of its own
        moved = {key: rebase(item) for key, item in part.items() if not (top and key == "$schema")}
        if isinstance(target := part.get("$ref"), str) and (target + "/").startswith("#/"):
            moved["$ref"] = _ref(name)["$ref"] + target[1:]
        return moved

    schemas[name] = rebase(schema, top=True)
    return _ref(name)


def _ref(name: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{name}"}


def _content(schema: Any, description: str = "Done.") -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
