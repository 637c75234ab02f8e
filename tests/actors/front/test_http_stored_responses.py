"""previous_response_id and item references, on one gateway. tests/actors/node has several."""

import json

import openai
import pytest
from named_events import RESPONSES
from scripted import HELLO, MODEL, chat_prompt, wait_until
from test_http_responses import CALL, TOOL, create, stream


def refusal(server, **body):
    response = server.post({"input": "Hello"} | body, RESPONSES)
    return response.status, json.load(response)["error"]["code"]


def test_a_conversation_goes_on_and_branches_without_its_instructions(server):
    server.reply_with("one", "two")
    first = create(server, instructions="Be kind.", input="1?")
    second = stream(server, input="2?", previous_response_id=first["id"])[-1]["response"]
    create(server, instructions="Be rude.", input="3?", previous_response_id=second["id"])
    create(server, input="4?", previous_response_id=first["id"])
    start = [("user", "1?"), ("assistant", "one")]
    assert [each["prompt"] for each in server.submitted()[2:]] == [
        chat_prompt(("system", "Be rude."), *start, ("user", "2?"), ("assistant", "two"), ("user", "3?")),
        chat_prompt(*start, ("user", "4?")),
    ]


def test_an_id_a_reference_and_the_items_themselves_give_one_prompt(start_server):
    server = start_server(tool_call_parser="qwen", reasoning_parser="think")
    server.reply_with(f"<think>Hm.</think>Wait.{CALL}")
    first = create(server, tools=[TOOL])
    result = {"type": "function_call_output", "call_id": first["output"][2]["call_id"], "output": "cold"}
    references = [{"type": "item_reference", "id": item["id"]} for item in first["output"]]
    create(server, tools=[TOOL], input=[*HELLO, *first["output"], result])
    create(server, tools=[TOOL], input=[result], previous_response_id=first["id"])
    create(server, tools=[TOOL], input=[*HELLO, *references, result])
    assert len({tuple(each["prompt"]) for each in server.submitted()[1:]}) == 1
    assert "Oslo" in server.prompt()
    assert refusal(server, input=[{"id": "msg_1"}]) == (404, "not_found")
    assert refusal(server, input=[references[1]] * 2) == (400, "invalid_value")


def test_retrieving_and_deleting(server, client):
    first = client.responses.create(model=MODEL, input="Hello")
    second = client.responses.create(model=MODEL, input="More", previous_response_id=first.id)
    assert client.responses.retrieve(first.id) == first
    client.responses.delete(first.id)
    for ask in (client.responses.retrieve, client.responses.delete):
        with pytest.raises(openai.NotFoundError):
            ask(first.id)
    assert refusal(server, previous_response_id=first.id) == (400, "previous_response_not_found")
    assert create(server, previous_response_id=second.id)["status"] == "completed"


@pytest.mark.parametrize(
    ("settings", "fields"), [({}, {"store": False}), ({"store_bytes": 0}, {}), ({"store_bytes": 900}, {})]
)
def test_a_response_that_is_not_stored_says_so(start_server, settings, fields):
    server = start_server(**settings)
    response = create(server, **fields)
    assert response["store"] is False
    assert refusal(server, previous_response_id=response["id"]) == (400, "previous_response_not_found")


def test_stored_items_count_toward_the_limit_on_a_body_and_leave_no_memory_held(start_server):
    server = start_server(body_bytes=200_000)
    heavy = [HELLO[0] | {"note": "x" * 90_000}]
    second = create(server, input=heavy, previous_response_id=create(server, input=heavy)["id"])
    assert create(server, previous_response_id=second["id"])["store"]
    assert refusal(server, input=heavy, previous_response_id=second["id"]) == (400, "context_length_exceeded")
    for connection in server.connections:
        connection.close()
    wait_until(lambda: server.tell()["memory_bytes"] == 0)
