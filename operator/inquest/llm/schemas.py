"""The actions as JSON Schema, in the two shapes that servers take, with nothing that a model need not read."""

from collections.abc import Sequence
from typing import Any

from inquest.llm.actions import Action
from inquest.resource.hypothesis import Signal

Schema = dict[str, Any]

_KEPT = ("type", "enum", "maxItems")
"""What every provider accepts. The other bounds are checked on arrival."""
BOUND_PREDICTIONS = 2
"""A small model repeats itself until the schema stops it, and every prediction must hold."""
MAX_CHOICES = 100
"""Providers limit the values of an enum."""


def parameters(action: type[Action], *, strict: bool = False) -> Schema:
    """With `strict`, as constrained decoding needs it: every field is required, so the nullable ones are left out."""
    whole = action.model_json_schema()

    def field_of(node: Schema) -> Schema:
        return shrink(node) | ({} if strict else {"description": node["description"]})

    def shrink(node: Schema) -> Schema:
        if "$ref" in node:
            return shrink(whole["$defs"][node["$ref"].rpartition("/")[2]])
        if "anyOf" in node:
            return shrink(node["anyOf"][0])
        small = {key: node[key] for key in (*_KEPT, *(("minItems", "maxLength") if strict else ())) if key in node}
        if small.get("maxLength", 0) > 500:
            del small["maxLength"]  # A grammar spells out each repetition.
        if "items" in node:
            small["items"] = shrink(node["items"])
        if "properties" in node:
            fields = {name: field for name, field in node["properties"].items() if not (strict and "anyOf" in field)}
            small["properties"] = {name: field_of(field) for name, field in fields.items()}
            small["required"] = list(fields) if strict else node.get("required", [])
            small |= {"additionalProperties": False} if strict else {}
        return small

    return shrink(whole)


def tools(actions: Sequence[type[Action]]) -> list[Schema]:
    return [
        {"type": "function", "function": {"name": a.action, "description": a.__doc__, "parameters": parameters(a)}}
        for a in actions
    ]


def response_format(actions: Sequence[type[Action]], metrics: Sequence[str]) -> Schema:
    """`{"call": {"action": "sql", "query": ...}}`. OpenAI allows a choice only below the root."""
    choices = [_exactly({"action": _one_of([a.action])} | parameters(a, strict=True)["properties"]) for a in actions]
    for choice in choices:
        if predictions := choice["properties"].get("predictions"):
            predictions |= {
                "items": _guided(predictions["items"]["properties"], metrics),
                "maxItems": BOUND_PREDICTIONS,
            }
    schema = _exactly({"call": {"anyOf": choices}})
    return {"type": "json_schema", "json_schema": {"name": "call", "strict": True, "schema": schema}}


def _guided(fields: Schema, metrics: Sequence[str]) -> Schema:
    """A prediction whose metric is one of those in the table. Left free, a small model writes a sentence there."""
    if not 0 < len(metrics) <= MAX_CHOICES:
        return _exactly(fields)
    others = [signal for signal in fields["signal"]["enum"] if signal != Signal.METRIC]
    metric = {"signal": _one_of([Signal.METRIC]), "detail": _one_of(metrics)}
    return {"anyOf": [_exactly(fields | metric), _exactly(fields | {"signal": _one_of(others)})]}


def _one_of(values: Sequence[str]) -> Schema:
    return {"type": "string", "enum": list(values)}


def _exactly(fields: Schema) -> Schema:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def manual(actions: Sequence[type[Action]]) -> str:
    """The actions in words, because a server that binds its output to a schema need not show it to the model."""
    lines = [f"{a.action}{_outline(parameters(a, strict=True))}: {a.__doc__}" for a in actions]
    return "\n".join(['Reply with one action as JSON on one line: {"call":{"action":NAME,ARGUMENTS}}', *lines])


def _outline(schema: Schema) -> str:
    if "enum" in schema:
        return "=" + "|".join(schema["enum"])
    if "items" in schema:
        return f"[{_outline(schema['items'])}]"
    if "properties" in schema:
        return "(" + ", ".join(name + _outline(field) for name, field in schema["properties"].items()) + ")"
    return ""
