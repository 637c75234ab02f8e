"""/v1/responses: its items, its events, and what it refuses."""

import json

import openai
import pydantic
import pytest
from named_events import RESPONSES, checked, each_event
from scripted import CHAT, END, HELLO, MODEL, logprob_of, spell
from test_http_tools import PARAMETERS, REPLIES, WEATHER

TOOL = {"type": "function", "name": "weather", "description": "Today's.", "parameters": PARAMETERS}
CHAT_TOOL = WEATHER | {"function": {"name": "weather", "description": "Today's.", "parameters": PARAMETERS}}
CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'


@pytest.fixture
def server(start_server):
    return start_server(
        tool_call_parser="qwen", reasoning_parser="think", max_prompt_tokens=3900, max_total_tokens=4000
    )


def create(server, **body):
    response = server.post({"input": "Hello"} | body, RESPONSES)
    assert response.status == 200, response.read()
    return checked(RESPONSES, response.read())


def stream(server, **body):
    events = list(each_event(RESPONSES, server.post({"input": "Hello", "stream": True} | body, RESPONSES)))
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    return events


def outline(response):
    return [
        (item["type"], item["status"], item.get("arguments") or item["content"][0]["text"])
        for item in response["output"]
    ]


def test_the_events_of_a_text(server):
    server.reply_with("Hé")
    events = stream(server)
    assert [event["type"].removeprefix("response.") for event in events] == [
        "created",
        "in_progress",
        "output_item.added",
        "content_part.added",
        "output_text.delta",
        "output_text.delta",
        "output_text.done",
        "content_part.done",
        "output_item.done",
        "completed",
    ]
    assert [event["delta"] for event in events if "delta" in event] == ["H", "é"]
    assert events[2]["item"]["content"] == [] and events[3]["part"]["text"] == ""
    assert events[-1]["response"]["output"] == [events[-2]["item"]]
    assert {event["item_id"] for event in events if "item_id" in event} == {events[2]["item"]["id"]}


@pytest.mark.parametrize("dialect", REPLIES)
def test_reasoning_text_and_calls_are_items_streamed_or_not(start_server, dialect):
    server = start_server(tool_call_parser=dialect, reasoning_parser="think")
    words = "" if dialect == "llama3" else "Wait."
    server.reply_with(*[f"<think>Hm.</think>{words}{REPLIES[dialect]}"] * 2)
    whole = create(server, tools=[TOOL])
    events = stream(server, tools=[TOOL])
    assert outline(whole) == outline(events[-1]["response"])
    assert whole["status"] == "completed"
    assert outline(whole)[:-2] == [("reasoning", "completed", "Hm.")] + [
        ("message", "completed", words)
    ] * bool(words)
    calls = whole["output"][-2:]
    assert [json.loads(call["arguments"])["city"] for call in calls] == ["Zürich", "Oslo"]
    assert calls[0]["call_id"] != calls[1]["call_id"]
    for index, (_, _, text) in enumerate(outline(whole)):
        assert "".join(each.get("delta", "") for each in events if each.get("output_index") == index) == text
    indexes = [event["output_index"] for event in events if "output_index" in event]
    assert indexes == sorted(indexes)


def test_the_prompt_is_that_of_the_same_chat(server):
    calls = [{"name": "weather", "arguments": json.dumps({"city": city})} for city in ("Oslo", "Bern")]
    items = [
        {
            "role": "user",
            "content": [{"type": "input_text", "text": "Is it "}, {"type": "input_text", "text": "warm?"}],
        },
        {
            "type": "reasoning",
            "id": "rs_1",
            "summary": [],
            "content": [{"type": "reasoning_text", "text": "Hm."}],
        },
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Wait."}]},
        *({"type": "function_call", "call_id": f"c{index}"} | call for index, call in enumerate(calls)),
        {"type": "function_call_output", "call_id": "c1", "output": [{"type": "input_text", "text": "mild"}]},
        {"type": "function_call_output", "call_id": "c0", "output": "cold"},
        {"role": "developer", "content": "In French."},
    ]
    sampling = {"temperature": 0.5, "top_p": 0.25, "top_k": 3, "seed": 7, "priority": -1}
    create(server, instructions="Be kind.", input=items, tools=[TOOL], max_output_tokens=9, **sampling)
    reply = {"role": "assistant", "content": "Wait.", "reasoning_content": "Hm."}
    messages = [
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": "Is it warm?"},
        reply | {"tool_calls": [{"id": f"c{index}", "function": call} for index, call in enumerate(calls)]},
        {"role": "tool", "tool_call_id": "c0", "content": "cold"},
        {"role": "tool", "tool_call_id": "c1", "content": "mild"},
        {"role": "system", "content": "In French."},
    ]
    assert (
        server.post({"messages": messages, "tools": [CHAT_TOOL], "max_tokens": 9} | sampling, CHAT).status
        == 200
    )
    translated, chat = server.submitted()
    assert translated | {"name": ""} == chat | {"name": ""}


def test_usage_and_settings(server):
    server.set(cached=[4, 2, 0])
    server.reply_with("<think>ab</think>c")
    settings = {"instructions": "Be kind.\u2028", "metadata": {"k": "v"}, "temperature": 0.7, "tools": [TOOL]}
    response = create(server, reasoning={"effort": "low"}, **settings)
    assert response | settings == response
    prompt = len(server.submitted()[0]["prompt"])
    assert response["usage"] == {
        "input_tokens": prompt,
        "input_tokens_details": {"cached_tokens": 6, "cache_write_tokens": 0},
        "output_tokens": 19,
        "output_tokens_details": {"reasoning_tokens": 11},
        "total_tokens": prompt + 19,
    }


def test_a_call_that_is_cut_short_is_never_called_whole(server):
    server.answer_with(spell(CALL[:-18]), "length")
    events = stream(server, tools=[TOOL])
    assert events[-1]["type"] == "response.incomplete"
    assert events[-2]["item"]["status"] == "incomplete"
    whole = create(server, tools=[TOOL], previous_response_id=events[-1]["response"]["id"])
    assert whole["incomplete_details"] == {"reason": "max_output_tokens"}
    assert outline(whole) == [("message", "incomplete", CALL[:-18])]

    server.answer_with([*spell(CALL[:-18]), END], "end_token")
    assert stream(server, tools=[TOOL])[-1]["response"]["status"] == "incomplete"


def test_a_broken_stream_raises_in_the_sdk_and_ends_as_failed(server, client):
    server.answer_with(spell("Hi"), "failed")
    error, failed = stream(server)[-2:]
    assert (error["type"], error["code"], failed["type"]) == ("error", "failed", "response.failed")
    assert outline(failed["response"]) == [("message", "incomplete", "Hi")]
    assert server.get(f"{RESPONSES}/{failed['response']['id']}").status == 404
    with pytest.raises(openai.APIError, match="as scripted"):
        list(client.responses.create(model=MODEL, input="Hello", stream=True))
    server.answer_with("overloaded")
    with pytest.raises(openai.RateLimitError):
        client.responses.create(model=MODEL, input="Hello", stream=True)


def test_an_abort_by_the_id_that_the_client_has(server):
    server.answer_with(spell("Hi"))
    events = each_event(RESPONSES, server.post({"input": "Hello", "stream": True}, RESPONSES))
    assert server.post({"rid": next(events)["response"]["id"]}, "/abort_request").status == 200
    *_, last = events
    assert (last["type"], last["response"]["incomplete_details"]) == ("response.incomplete", {"reason": None})


def test_the_reasoning_of_earlier_turns_can_be_left_out(start_server, tmp_path):
    (tmp_path / "template.jinja").write_text("{% for m in messages %}{{ m.reasoning_content }},{% endfor %}")
    server = start_server(chat_template=str(tmp_path / "template.jinja"))
    earlier, current = ({"type": "reasoning", "summary": [{"text": text}]} for text in ("old", "new"))
    loop = [current, CALLS[1], RESULT]
    for items, context, kept in [
        ([*HELLO, earlier, *HELLO, *loop], "all_turns", ",old,,new,,"),
        ([*HELLO, earlier, *HELLO, *loop], "current_turn", ",,,new,,"),
        ([*HELLO, earlier, *HELLO], "current_turn", ",,,"),
    ]:
        create(server, input=items, reasoning={"context": context})
        assert server.prompt() == kept


def test_structured_output(server, client):
    class Place(pydantic.BaseModel):
        city: str

    server.reply_with('{"city": "Oslo"}')
    assert client.responses.parse(model=MODEL, input="Where?", text_format=Place).output_parsed.city == "Oslo"
    create(server, text={"format": {"type": "json_object"}})
    create(server, text={"format": {"type": "text"}})
    assert [each["has_grammar"] for each in server.submitted()] == [True, True, False]


def test_logprobs_are_those_of_the_text(server):
    server.reply_with(*["<think>a</think>bc"] * 2)
    asked = {"include": ["message.output_text.logprobs"], "top_logprobs": 2}
    logprobs = create(server, **asked)["output"][1]["content"][0]["logprobs"]
    assert [(each["logprob"], len(each["top_logprobs"])) for each in logprobs] == [
        (logprob_of(token), 2) for token in spell("bc")
    ]
    deltas = [event for event in stream(server, **asked) if event["type"] == "response.output_text.delta"]
    assert [event["logprobs"] for event in deltas] == [[each] for each in logprobs]


def test_a_tool_in_a_namespace(server):
    tools = [{"type": "namespace", "name": "sky", "description": "From the met office.", "tools": [TOOL]}]
    server.reply_with(CALL.replace("weather", "sky.weather"))
    (call,) = create(server, tools=tools)["output"]
    assert (call["namespace"], call["name"]) == ("sky", "weather")
    assert "From the met office." in server.prompt()
    result = {"type": "function_call_output", "call_id": call["call_id"], "output": "cold"}
    create(server, tools=tools, input=[*HELLO, call, result])
    assert '"sky.weather", "arguments": {"city": "Oslo"}' in server.prompt()


@pytest.mark.parametrize(
    ("choice", "is_called"),
    [
        ("none", False),
        ("required", True),
        ({"type": "function", "name": "weather"}, True),
        ({"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "other"}]}, False),
    ],
)
def test_tool_choice(server, choice, is_called):
    server.reply_with(CALL)
    response = create(server, tools=[TOOL, TOOL | {"name": "other"}], tool_choice=choice)
    assert response["output"][0]["type"] == ("function_call" if is_called else "message")


def test_descriptions_reach_the_model(server):
    described = {"type": "json_schema", "name": "x", "schema": {}, "description": "A forecast."}
    create(server, text={"format": described}, tools=[TOOL | {"output_schema": {"title": "Degrees"}}])
    assert "A forecast." in server.prompt() and "Degrees" in server.prompt()


@pytest.mark.parametrize("route", ["compact", "input_tokens", "resp_1/cancel"])
def test_a_route_that_is_not_built_is_not_found(server, route):
    assert server.post({}, f"{RESPONSES}/{route}").status == 404


def test_what_changes_nothing_is_accepted(server):
    create(server)
    harmless = {"truncation": "auto", "include": ["reasoning.encrypted_content"], "service_tier": "auto"}
    create(server, model="gpt-5", prompt_cache_key="k", background=False, from_next_year=[1], **harmless)
    assert create(server, text={"verbosity": "low"}, max_output_tokens=10**6)["model"] == MODEL
    plain, decorated, brief = server.submitted()
    assert plain | {"name": ""} == decorated | {"name": ""}
    assert "Keep your answers brief." in server.prompt()
    assert brief["max_new_tokens"] == 4000 - len(brief["prompt"])


CALLS = [
    {"type": "function_call", "call_id": name, "name": name, "arguments": "{}"} for name in ("erase", "ping")
]
RESULT = {"type": "function_call_output", "call_id": "ping", "output": "OK"}
UNIQUE = {"type": "object", "properties": {"a": {"type": "array", "uniqueItems": True}}}
IMAGE = {"role": "user", "content": [{"type": "input_image", "image_url": "data:"}]}


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"background": True}, "background"),
        ({"conversation": "conv_1"}, "conversation"),
        ({"prompt": {"id": "pmpt_1"}}, "prompt"),
        ({"context_management": [{"type": "compaction"}]}, "context_management"),
        ({"n": 2}, "n"),
        ({"input": None}, "input"),
        ({"input": 7}, "input"),
        ({"input": [*HELLO, IMAGE]}, "input[1].content[0].type"),
        ({"input": [{"type": "web_search_call", "id": "ws_1"}]}, "input[0].type"),
        ({"input": [{"role": "tool", "content": ""}]}, "input[0].role"),
        ({"input": [{"type": "function_call_output", "call_id": "c", "output": ""}]}, "input[0].call_id"),
        ({"input": [*CALLS, RESULT]}, "input[0].call_id"),
        ({"input": [*CALLS, RESULT, RESULT]}, "input[3].call_id"),
        ({"input": "a b" * 4000}, "input"),
        ({"input": "a b" * 4000, "truncation": "auto"}, "truncation"),
        ({"tools": [TOOL, {"type": "web_search"}]}, "tools[1].type"),
        ({"tools": [TOOL, TOOL]}, "tools[1].name"),
        ({"tools": [TOOL | {"parameters": UNIQUE, "strict": True}]}, "tools[0].parameters"),
        ({"tools": [TOOL], "tool_choice": {"type": "function", "name": "x"}}, "tool_choice.name"),
        ({"tool_choice": {"type": "file_search"}}, "tool_choice.type"),
        ({"text": {"format": {"type": "json_schema", "name": "x"}}}, "text.format.schema"),
        (
            {"text": {"format": {"type": "json_schema", "schema": UNIQUE, "strict": True}}},
            "text.format.schema",
        ),
        ({"reasoning": {"effort": "some"}}, "reasoning.effort"),
        ({"reasoning": {"mode": "pro"}}, "reasoning.mode"),
        ({"max_output_tokens": 0}, "max_output_tokens"),
        ({"temperature": -1}, "temperature"),
    ],
)
def test_a_refusal_names_the_field_as_the_client_wrote_it(server, fields, param):
    response = server.post({"input": "Hello"} | fields, RESPONSES)
    error = json.load(response)["error"]
    assert (response.status, error["param"]) == (400, param), error
    assert f"'{param}'" in error["message"] or error["code"] == "context_length_exceeded"
    assert server.submitted() == []


def test_an_image_is_refused_in_openais_words(server):
    body = server.post({"input": [IMAGE]}, RESPONSES).read()
    assert b"The image data you provided does not represent a valid image" in body


@pytest.mark.parametrize("model", ["another/model", "gpt-oss-20b", "claude-opus"])
def test_another_model_is_not_served(server, model):
    assert server.post({"model": model, "input": "Hello"}, RESPONSES).status == 404
