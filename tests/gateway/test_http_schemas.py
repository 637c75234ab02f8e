"""Which schemas are strict, and how one that cannot be enforced is refused."""

import json

import pytest
from scripted import CHAT, HELLO

TAGS = {"type": "array", "uniqueItems": True}
UNENFORCEABLE = {"type": "object", "properties": {"tags": {"anyOf": [{"type": "null"}, TAGS]}}}


def ask(server, **fields):
    """The status, and the error if there is one."""
    before = len(server.submitted())
    response = server.post({"messages": HELLO} | fields, CHAT)
    error = json.load(response).get("error")
    assert [seen["has_grammar"] for seen in server.submitted()[before:]] == ([] if error else [True])
    return response.status, error


def response_format(schema, **more):
    return {
        "response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": schema, **more}}
    }


def forced_tool(schema, **more):
    return {"tools": [{"function": {"name": "f", "parameters": schema, **more}}], "tool_choice": "required"}


def structural_tag(schema, **more):
    element = {"type": "json_schema", "json_schema": schema, **more}
    return {"structural_tag": {"format": {"type": "sequence", "elements": [element]}}}


def sglang_field(schema, **more):
    return {"json_schema": json.dumps(schema), **more}


@pytest.mark.parametrize(
    ("fields", "param", "status_by_default"),
    [
        (response_format, "response_format.json_schema.schema", 200),
        (forced_tool, "tools[0].function.parameters", 200),
        (structural_tag, "structural_tag.format", 400),
        (sglang_field, "json_schema", 400),
    ],
)
def test_only_a_strict_schema_is_refused_for_a_keyword_and_that_is_named(
    server, fields, param, status_by_default
):
    status, error = ask(server, **fields(UNENFORCEABLE, strict=True))
    assert (status, error["code"], error["param"]) == (400, "unsupported_parameter", param)
    assert "'uniqueItems'" in error["message"] and "#/properties/tags/anyOf/1" in error["message"]
    assert ask(server, **fields(UNENFORCEABLE, strict=False))[0] == 200
    assert ask(server, **fields(UNENFORCEABLE))[0] == status_by_default


def test_a_forced_tool_that_is_not_strict_takes_any_schema(server):
    pair = {"type": "array", "items": [{"type": "integer"}, {"type": "string"}]}
    for inner in (
        pair,
        {"type": "dict"},
        {"$ref": "#/missing"},
        {"type": "integer", "minimum": 2, "maximum": 1},
    ):
        schema = {"type": "object", "properties": {"a": inner}, "required": ["a"]}
        assert ask(server, **forced_tool(schema)) == (200, None)


def test_an_invalid_response_format_is_refused_even_if_not_strict(server):
    status, error = ask(server, **response_format({"type": "dict"}))
    assert (status, error["code"]) == (400, "invalid_grammar")
    assert "'dict' is no type" in error["message"]
