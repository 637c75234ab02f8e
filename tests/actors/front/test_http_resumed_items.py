"""One token may give several events of /v1/responses or /v1/messages. A stream resumes after any of them."""

import pytest
from named_events import MESSAGES, RESPONSES, each_event, question
from scripted import END, spell
from test_http_messages import TOOL as CUSTOM_TOOL
from test_http_responses import CALL, TOOL


@pytest.mark.parametrize(("path", "tool"), [(RESPONSES, TOOL), (MESSAGES, CUSTOM_TOOL)])
def test_the_rest_is_exactly_what_would_have_followed(start_server, path, tool):
    server = start_server(tool_call_parser="qwen", reasoning_parser="think")
    server.answer_with([*spell(f"<think>Hm</think>Wait{CALL}"), END], "end_token")
    body = question(path, stream=True, resumable=True, tools=[tool])
    events = list(each_event(path, server.post(body, path)))
    assert len({event["sse_id"] for event in events}) == len(events) > 20
    for had, event in enumerate(events, 1):
        rest = each_event(path, server.post(body, path, f"Last-Event-ID: {event['sse_id']}\r\n"))
        assert list(rest) == events[had:]
