"""Whatever a model writes under the grammar of a whole reply, the parser reads as that grammar meant it."""

import json

import pytest
from grammar_driver import assert_valid
from replies import QUOTE, Dialect, Reasoning, ReasoningDialect, expectation, parse_pieces, tool

SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": "string", "maxLength": 20}, "b": {"type": "integer"}},
    "required": ["a"],
}
HINTS = {
    "HARMONY": ["<|end|>"] * 8
    + ["<|channel|>final", "<|start|>", "<|message|>", " to=functions.f", "<|call|>"],
    "GEMMA4": [QUOTE, "<channel|>"] * 4 + ["<|channel>thought", "<|tool_call>", "<tool_call|>"],
}


@pytest.mark.parametrize("start", Reasoning)
@pytest.mark.parametrize("required", [False, True])
@pytest.mark.parametrize("name", HINTS)
def test_a_reply_is_valid_calls_or_valid_content(grammars, text_driver, name, required, start):
    expected = expectation(
        Dialect[name],
        reasoning_dialect=ReasoningDialect[name],
        reasoning=start,
        tools=[tool("f", SCHEMA, strict=True)],
        required=required,
        content_format=json.dumps({"type": "json_schema", "json_schema": SCHEMA, "max_whitespace_cnt": 1}),
    )
    reply_format = json.loads(text_driver.call("structural_tag", **expected))["format"]
    texts = grammars.walks(reply_format, 60, hints=HINTS[name], repairs=True)
    assert len(texts) > 10
    for text in texts:
        reply = parse_pieces(text_driver, expected, [text])
        assert not reply.is_broken, text
        assert bool(reply.calls) != bool(reply.content), text
        assert reply.calls or not required, text
        assert_valid(SCHEMA, [arguments for _, arguments in reply.calls] or [reply.content])
