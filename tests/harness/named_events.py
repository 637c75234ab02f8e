"""The streams of /v1/responses and /v1/messages, checked against the types of their makers' SDKs."""

import http.client
import json

from anthropic.types import Message, RawMessageStreamEvent
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter
from streams import PATIENCE

RESPONSES = "/v1/responses"
MESSAGES = "/v1/messages"
EVENT_TYPES = {RESPONSES: TypeAdapter(ResponseStreamEvent), MESSAGES: TypeAdapter(RawMessageStreamEvent)}
DOCUMENT_TYPES = {RESPONSES: Response, MESSAGES: Message}


def question(path, text="Hello", max_tokens=500, **fields):
    if path == RESPONSES:
        return {"input": text, "max_output_tokens": max_tokens, **fields}
    return {"messages": [{"role": "user", "content": text}], "max_tokens": max_tokens, **fields}


def checked(path, text):
    """The SDKs themselves take whatever comes."""
    DOCUMENT_TYPES[path].model_validate_json(text, strict=True)
    return json.loads(text)


def each_event(path, response):
    """Each event's data. Its SSE id, if it has one, is added as `sse_id`."""
    assert response.status == 200, response.read()
    fields = {}
    for line in response:
        if line != b"\n":
            name, _, fields[name] = line.decode("ascii").removesuffix("\n").partition(": ")
        elif "data" in fields:
            event = json.loads(fields["data"])
            assert event["type"] == fields["event"]
            if (path, event["type"]) != (MESSAGES, "error"):
                EVENT_TYPES[path].validate_json(fields["data"], strict=True)
            yield event | ({"sse_id": fields["id"]} if "id" in fields else {})
            fields = {}


def text_of(event):
    delta = event.get("delta", "")
    return delta if isinstance(delta, str) else delta.get("text", delta.get("thinking", ""))


def open_stream(port, path, body, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    connection.request("POST", path, json.dumps(body | {"stream": True}), {"Connection": "close", **headers})
    return connection.getresponse()
