"""Whole requests with one value replaced by a value of another kind are served or refused, and never fail."""

import json

import pytest
from named_events import MESSAGES, RESPONSES, checked
from test_http_messages import ROOMY, THINKING, text
from test_http_messages import TOOL as CUSTOM_TOOL
from test_http_responses import TOOL

VALUES = [None, True, -1, 1e300, "", "\0\u2028", [], [None], [[]], {}, {"type": 1}]
SCHEMA = {"type": "json_schema", "name": "x", "schema": {"type": "object"}}
BODIES = {
    RESPONSES: {
        "instructions": "a",
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "b"}]},
            {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "c"}]},
            {"type": "function_call", "call_id": "d", "name": "weather", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "d", "output": "e"},
        ],
        "tools": [TOOL | {"parameters": {}, "strict": False}],
        "tool_choice": {"type": "function", "name": "weather"},
        "text": {"format": SCHEMA, "verbosity": "low"},
        "reasoning": {"effort": "low"},
        "max_output_tokens": 9,
        "top_logprobs": 1,
        "parallel_tool_calls": True,
        "previous_response_id": None,
        "truncation": "auto",
        "store": True,
    },
    MESSAGES: {
        "system": [text("a")],
        "messages": [
            {"role": "user", "content": "b"},
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c", "name": "weather", "input": {}}],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "c", "content": [text("d")]}],
            },
        ],
        "tools": [CUSTOM_TOOL | {"input_schema": {}}],
        "tool_choice": {"type": "any", "disable_parallel_tool_use": True},
        "output_config": {"format": SCHEMA, "effort": "low"},
        "thinking": THINKING,
        "stop_sequences": ["e"],
        "max_tokens": 9,
    },
}


def mangled(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        for other in [*VALUES, *(mangled(inner) if isinstance(inner, dict | list) else [])]:
            changed = value.copy()
            changed[key] = other
            yield changed


@pytest.mark.parametrize("path", BODIES)
def test_each_is_served_in_the_makers_types_or_refused(start_server, path):
    server = start_server(**ROOMY)
    statuses = set()
    for body in mangled(BODIES[path]):
        response = server.post(body, path)
        document = response.read()
        server.connections.pop().close()
        assert response.status in (200, 400), (body, document)
        assert checked(path, document) if response.status == 200 else json.loads(document)["error"]
        statuses.add(response.status)
    assert statuses == {200, 400}
