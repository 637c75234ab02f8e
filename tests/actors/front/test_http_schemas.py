"""Which schemas are strict, and how one that cannot be enforced is refused."""

import json

import pytest
from scripted import CHAT, END, HELLO, encode, spell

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


@pytest.mark.parametrize("kind", ["dict", "OBJECT", 5])
def test_only_a_strict_tool_is_refused_for_an_invalid_type_of_its_parameters(server, kind):
    schema = {"type": kind, "properties": {"a": {"type": "float"}}}
    assert ask(server, **forced_tool(schema)) == (200, None)
    assert ask(server, **forced_tool(schema, strict=True))[0] == 400


def test_a_forced_tool_that_is_past_the_limits_keeps_only_its_name_unless_it_is_strict(server):
    schema = {"properties": {"a": {"type": "string", "minLength": 60_000}}}  # Over 1 MiB for each answer.
    assert "more than 128 MiB" in ask(server, n=128, **forced_tool(schema, strict=True))[1]["message"]
    assert server.post({"messages": HELLO, "n": 128} | forced_tool(schema), CHAT).status == 200
    assert [seen["has_grammar"] for seen in server.submitted()] == [True] * 128


@pytest.mark.parametrize(
    "options",
    [
        {"no_stop_trim": True},
        {"include_stop_str_in_output": True},
        {"skip_special_tokens": False},
        {"skip_special_tokens": False, "no_stop_trim": True},
    ],
    ids=str,
)
def test_the_end_token_adds_no_text_under_a_grammar(start_server, options):
    server = start_server(tool_call_parser="qwen")

    def message(text, fields):
        server.answer_with(spell(text) + [END], "end_token")
        return json.load(server.post({"messages": HELLO} | fields | options, CHAT))["choices"][0]["message"]

    assert message("true", response_format({"const": True}, strict=True))["content"] == "true"
    for choice in ("required", "auto"):
        call = '<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>'
        reply = message(call, forced_tool({}) | {"tool_choice": choice})
        assert not reply["content"] and len(reply["tool_calls"]) == 1


def test_only_special_tokens_end_an_answer_that_needs_a_grammar(server):
    [comma], [brace], [special] = encode(","), encode("}"), encode("<|im_start|>")
    ids = {"stop_token_ids": [comma, brace, special]}
    for fields in (response_format({"type": "object"}), forced_tool({}), {"regex": "a,b"}):
        assert ask(server, **fields, **ids) == (200, None)
        assert server.submitted()[-1]["end_tokens"] == [special, END]

    assert (
        server.post({"messages": HELLO} | forced_tool({}) | ids | {"tool_choice": "auto"}, CHAT).status == 200
    )
    seen = server.submitted()[-1]
    assert (seen["has_grammar"], seen["end_tokens"]) == (False, sorted([special, END, comma, brace]))
