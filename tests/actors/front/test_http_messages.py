"""/v1/messages and its count_tokens, as Anthropic's clients see them."""

import json
from pathlib import Path

import anthropic
import pytest
from anthropic.types import ErrorResponse, ModelInfo
from named_events import MESSAGES, checked, each_event, question
from scripted import CHAT, END, HELLO, MODEL, PATIENCE, chat_prompt, encode, spell
from test_http_responses import CALL, CHAT_TOOL, UNIQUE
from test_http_special_markers import Family
from test_http_tools import PARAMETERS, REPLIES

TOOL = {"name": "weather", "description": "Today's.", "input_schema": PARAMETERS}
THINKING = {"type": "enabled", "budget_tokens": 1024}
COUNT = MESSAGES + "/count_tokens"
TEMPLATES = Path(__file__).parents[2] / "model/text/templates"
ROOMY = {
    "tool_call_parser": "qwen",
    "reasoning_parser": "think",
    "max_prompt_tokens": 3900,
    "max_total_tokens": 4000,
}


@pytest.fixture
def server(start_server):
    return start_server(**ROOMY)


def sdk(server, api_key="none"):
    return anthropic.Anthropic(base_url=server.url, api_key=api_key, max_retries=0, timeout=PATIENCE)


def create(server, **body):
    response = server.post(question(MESSAGES) | body, MESSAGES)
    assert response.status == 200, response.read()
    return checked(MESSAGES, response.read())


def stream(server, **body):
    return list(each_event(MESSAGES, server.post(question(MESSAGES, stream=True) | body, MESSAGES)))


def text(words, **more):
    return {"type": "text", "text": words, **more}


def test_the_events_of_thinking_a_text_and_a_call(server):
    server.reply_with(f"<think>H</think>W{CALL}")
    events = stream(server, tools=[TOOL], thinking=THINKING)
    kinds = [(event.get("index"), event.get("delta", {}).get("type", event["type"])) for event in events]
    assert list(dict.fromkeys(kinds)) == [
        (None, "message_start"),
        *(
            (0, kind)
            for kind in ("content_block_start", "thinking_delta", "signature_delta", "content_block_stop")
        ),
        *((1, kind) for kind in ("content_block_start", "text_delta", "content_block_stop")),
        *((2, kind) for kind in ("content_block_start", "input_json_delta", "content_block_stop")),
        (None, "message_delta"),
        (None, "message_stop"),
    ]
    assert events[-2]["delta"] == {"stop_reason": "tool_use", "stop_sequence": None}


@pytest.mark.parametrize("dialect", REPLIES)
def test_the_sdk_adds_a_stream_up_to_the_whole_message(start_server, dialect):
    server = start_server(tool_call_parser=dialect, reasoning_parser="think")
    server.set(cached=[4, 2, 1])
    server.reply_with(*[f"<think>Hm.</think>{REPLIES[dialect]}"] * 2)
    whole = create(server, tools=[TOOL], thinking=THINKING)
    with sdk(server) as client:
        asked = question(MESSAGES, model=MODEL, tools=[TOOL], thinking=THINKING)
        with client.messages.stream(**asked) as events:
            streamed = events.get_final_message().to_dict()
    for message in (whole, streamed):
        thought, *calls = message["content"]
        assert thought["thinking"] == "Hm." and thought["signature"]
        assert [call["input"]["city"] for call in calls] == ["Zürich", "Oslo"]
        assert message["stop_reason"] == "tool_use"
        assert message["usage"] == {
            "input_tokens": len(server.submitted()[0]["prompt"]) - 7,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": 7,
            "output_tokens": len(spell(f"<think>Hm.</think>{REPLIES[dialect]}")) + 1,
            "output_tokens_details": {"thinking_tokens": 12},
        }


def test_the_prompt_is_that_of_the_same_chat_and_is_what_is_counted(server):
    uses = [
        {"type": "tool_use", "id": city, "name": "weather", "input": {"city": city}}
        for city in ("Oslo", "Bern")
    ]
    document = {"type": "document", "title": "Map", "source": {"type": "text", "data": "North is up."}}
    turns = [
        {"role": "user", "content": [document, text("Is it warm?", cache_control={"type": "ephemeral"})]},
        {"role": "user", "content": "Quick."},
        {
            "role": "assistant",
            "content": [{"type": "thinking", "thinking": "Hm.", "signature": "x"}, text("Wait."), *uses],
        },
        {
            "role": "user",
            "content": [
                text("Well?"),
                {"type": "tool_result", "tool_use_id": "Bern", "content": "no data", "is_error": True},
                {"type": "tool_result", "tool_use_id": "Oslo", "content": [text("cold")]},
            ],
        },
    ]
    system = [text("x-anthropic-billing-header: cch=1f;"), text("Be kind."), text("Be brief.")]
    body = {"system": system, "messages": turns, "tools": [TOOL], "metadata": {"user_id": "u"}, "novel": 1}
    sampling = {"temperature": 0.5, "top_p": 0.25, "top_k": 3, "max_tokens": 9}
    create(server, **body, **sampling)
    calls = [{"id": use["id"], "function": {"name": "weather", "arguments": use["input"]}} for use in uses]
    messages = [
        {"role": "system", "content": "Be kind.\nBe brief."},
        {"role": "user", "content": "Map\nNorth is up.\nIs it warm?\n\nQuick."},
        {"role": "assistant", "content": "Wait.", "reasoning_content": "Hm.", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "Oslo", "content": "cold"},
        {"role": "tool", "tool_call_id": "Bern", "content": "Error: no data"},
        {"role": "user", "content": "Well?"},
    ]
    assert server.post({"messages": messages, "tools": [CHAT_TOOL]} | sampling, CHAT).status == 200
    translated, chat = server.submitted()
    assert translated | {"name": ""} == chat | {"name": ""}
    assert json.load(server.post(body, COUNT + "?beta=true")) == {"input_tokens": len(chat["prompt"])}


def test_more_tokens_than_fit_can_be_counted_and_are_refused_in_anthropics_words(server):
    long = [{"role": "user", "content": "a b" * 4000}]
    with sdk(server) as client:
        assert client.messages.count_tokens(model=MODEL, messages=long).input_tokens > 4000
        with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
            client.messages.create(model=MODEL, messages=long, max_tokens=5)


@pytest.mark.parametrize("template", ["tools", "turns", "reasoning", "harmony", "deepseek"])
def test_a_later_system_message_is_kept_and_leaves_the_prefix_as_it_was(start_server, template):
    server = start_server(
        chat_template=str(TEMPLATES / f"{template}.jinja"), max_prompt_tokens=3900, max_total_tokens=4000
    )
    turns = [
        {"role": "user", "content": "Q1"},
        {"role": "assistant", "content": "A1"},
        {"role": "user", "content": "Q2"},
    ]
    create(server, system="Be kind.", messages=turns)
    before, _, ending = server.prompt().partition("Q2")
    create(server, system="Be kind.", messages=[*turns, {"role": "system", "content": "Hurry."}])
    assert server.prompt().startswith(before + "Q2")
    assert server.prompt().endswith("Hurry." + ending)


def test_a_last_message_of_the_assistants_is_continued(server):
    create(server, messages=[*HELLO, {"role": "assistant", "content": "Well"}])
    create(server, messages=[*HELLO, {"role": "assistant", "content": ""}])
    start = chat_prompt(("user", "Hello"))
    assert [each["prompt"] for each in server.submitted()] == [start + encode("Well"), start]


@pytest.mark.parametrize(
    ("fields", "script", "ending"),
    [
        ({}, [[*spell("Hi"), END], "end_token"], ("end_turn", None, "Hi")),
        ({}, [[END], "end_token"], ("end_turn", None, "")),
        ({"stop_sequences": ["\n\n", "é!"]}, [spell("Hié!x")], ("stop_sequence", "é!", "Hi")),
        ({"max_tokens": 2}, [spell("Hi"), "length"], ("max_tokens", None, "Hi")),
        ({"max_tokens": 64000}, [spell("Hi"), "length"], ("model_context_window_exceeded", None, "Hi")),
        ({"max_tokens": 0}, [spell("H"), "length"], ("max_tokens", None)),
        ({"tools": [TOOL]}, [spell(CALL[:-18]), "length"], ("max_tokens", None, CALL[:-18])),
    ],
)
def test_stop_reasons(server, fields, script, ending):
    server.answer_with(*script)
    message = create(server, **fields)
    assert (
        message["stop_reason"],
        message["stop_sequence"],
        *(each["text"] for each in message["content"]),
    ) == ending
    assert tuple(stream(server, **fields)[-2]["delta"].values()) == ending[:2]


def test_an_aborted_stream_says_so(server):
    server.answer_with(spell("Hi"))
    events = each_event(MESSAGES, server.post(question(MESSAGES, stream=True), MESSAGES))
    assert server.post({"rid": next(events)["message"]["id"]}, "/abort_request").status == 200
    assert list(events)[-2]["delta"]["stop_reason"] == "refusal"


def test_a_stream_with_a_broken_call_says_not_to_run_it(server):
    server.answer_with([*spell(CALL[:-18]), END], "end_token")
    assert stream(server, tools=[TOOL])[-2]["delta"]["stop_reason"] == "schema_enforcement_failed"


@pytest.fixture
def reasoner(start_server, tmp_path):
    source = "{{ enable_thinking }} {{ reasoning_effort }}|"
    source += "{% for m in messages %}{{ m.reasoning_content }},{% endfor %}"
    (tmp_path / "template.jinja").write_text(source)
    return lambda **settings: start_server(
        chat_template=str(tmp_path / "template.jinja"), **ROOMY, **settings
    )


def test_thinking_is_off_unless_the_request_or_the_config_asks_for_it(reasoner):
    server = reasoner()
    effort = {"output_config": {"effort": "low"}}
    for fields, switches in [
        ({}, "False "),
        ({"thinking": THINKING}, "True "),
        ({"thinking": {"type": "adaptive"}} | effort, "True low"),
        ({"thinking": {"type": "disabled"}} | effort, "False low"),
    ]:
        create(server, **fields)
        assert server.prompt() == f"{switches}|,"
    server = reasoner(chat_template_kwargs='{"enable_thinking": true}')
    create(server)
    assert server.prompt() == "True |,"


def test_omitted_thinking_comes_back_in_its_signature_until_it_is_cleared(reasoner):
    server = reasoner()
    server.reply_with(*["<think>Hé.</think>7"] * 2)
    omitted = {"type": "adaptive", "display": "omitted"}
    content = create(server, thinking=omitted)["content"]
    assert content[0]["thinking"] == ""
    deltas = [
        event["delta"]
        for event in stream(server, thinking=omitted)
        if event.get("index") == 0 and "delta" in event
    ]
    assert deltas == [{"type": "signature_delta", "signature": content[0]["signature"]}]
    turns = [*HELLO, {"role": "assistant", "content": content}] * 2 + HELLO
    for keep, kept in [("all", ",Hé.,,Hé.,,"), ({"type": "thinking_turns", "value": 1}, ",,,Hé.,,")]:
        create(
            server,
            messages=turns,
            context_management={"edits": [{"type": "clear_thinking_20251015", "keep": keep}]},
        )
        assert server.prompt().endswith("|" + kept)


def test_a_thinking_budget_reaches_the_ranks_or_chooses_an_effort(start_server, tmp_path):
    gemma = Family(start_server, tmp_path, "gemma4")
    markers = [gemma.tokenizer.encode(marker).ids[0] for marker in ("<|channel>", "<channel|>")]
    for budget, sent in [(100, [100, *markers, False]), (499, None)]:
        create(gemma.server, thinking=THINKING | {"budget_tokens": budget})
        assert gemma.server.submitted()[-1]["reasoning_budget"] == sent
    gpt_oss = Family(start_server, tmp_path, "gpt_oss")
    create(gpt_oss.server, thinking=THINKING | {"budget_tokens": 20000})
    assert "high" in gpt_oss.last_prompt()


@pytest.mark.parametrize(
    ("fields", "has_grammar"),
    [
        ({"output_config": {"format": {"type": "json_schema", "schema": PARAMETERS}}}, True),
        ({"output_format": {"type": "json_schema", "schema": PARAMETERS}}, True),
        ({"tools": [TOOL], "tool_choice": {"type": "any"}, "ignore_eos": True}, True),
        ({"tools": [TOOL], "tool_choice": {"type": "tool", "name": "weather"}, "ignore_eos": True}, True),
        ({"tools": [TOOL], "tool_choice": {"type": "auto"}, "ignore_eos": True}, False),
        ({"tools": [TOOL], "tool_choice": {"type": "none"}}, False),
    ],
)
def test_formats_and_forced_calls_are_enforced(server, fields, has_grammar):
    create(server, **fields)
    assert server.submitted()[0]["has_grammar"] == has_grammar


def test_a_coding_agents_request(start_server):
    server = start_server(max_prompt_tokens=500_000, max_total_tokens=500_100, context_length=500_100)
    tools = [TOOL | {"name": f"mcp__tool_{index}", "description": "Does it. " * 100} for index in range(200)]
    message = create(
        server, model="claude-opus-5", system=[text("A rule. " * 20_000)], tools=tools, max_tokens=32000
    )
    assert message["model"] == MODEL and message["usage"]["input_tokens"] > 100_000


USE = {"type": "tool_use", "id": "c", "name": "search", "input": {}}


def test_a_deferred_tool_can_be_loaded_and_an_image_is_refused_in_anthropics_words(server):
    def after(block):
        result = {"type": "tool_result", "tool_use_id": "c", "content": [block]}
        turns = [*HELLO, {"role": "assistant", "content": [USE]}, {"role": "user", "content": [result]}]
        return server.post(
            question(MESSAGES, messages=turns, tools=[TOOL | {"defer_loading": True}]), MESSAGES
        )

    assert after({"type": "tool_reference", "tool_name": "weather"}).status == 200
    assert "Today's." in server.prompt() and "weather is available" in server.prompt()
    assert b"Could not process image" in after(IMAGE).read()


def test_the_list_of_models(server):
    with sdk(server) as client:
        (model,) = client.models.list()
    assert ModelInfo.model_validate(model.to_dict()).display_name == MODEL
    assert model.max_input_tokens == 3900


IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}
PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": ""}}


def says(*blocks):
    return {"messages": [{"role": "user", "content": blocks}]}


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"max_tokens": None}, "max_tokens"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "tool", "content": ""}]}, "messages[0].role"),
        ({"system": 7}, "system"),
        (says(text(""), IMAGE), "messages[0].content[1].type"),
        (says(PDF), "messages[0].content[0].source.type"),
        (says({"type": "tool_result", "tool_use_id": "x"}), "messages[0].content[0].tool_use_id"),
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "tools[0].type"),
        ({"tools": [{"name": "weather"}]}, "tools[0].input_schema"),
        ({"tools": [TOOL, TOOL]}, "tools[1].name"),
        ({"tools": [TOOL | {"input_schema": UNIQUE, "strict": True}]}, "tools[0].input_schema"),
        ({"tools": [TOOL], "tool_choice": {"type": "tool", "name": "x"}}, "tool_choice.name"),
        ({"messages": [{"role": "assistant", "content": [USE]}, *HELLO]}, "messages[0].content[0].id"),
        ({"stop_sequences": [7]}, "stop_sequences"),
        ({"mcp_servers": [{"name": "x"}]}, "mcp_servers"),
        ({"container": "c"}, "container"),
        ({"thread": {"type": "continue", "previous_message_id": "msg_1"}}, "thread"),
        (
            {"context_management": {"edits": [{"type": "compact_20260112"}]}},
            "context_management.edits[0].type",
        ),
        ({"output_config": {"effort": "some"}}, "output_config.effort"),
        (
            {"output_config": {"format": {"type": "json_schema", "schema": UNIQUE}}},
            "output_config.format.schema",
        ),
        ({"thinking": {"type": "some"}}, "thinking.type"),
    ],
)
def test_a_refusal_names_the_field_as_the_client_wrote_it(server, fields, param):
    response = server.post(question(MESSAGES) | fields, MESSAGES)
    error = ErrorResponse.model_validate_json(response.read()).error
    assert (response.status, error.type) == (400, "invalid_request_error")
    assert f"'{param}'" in error.message
    assert server.submitted() == []


def test_errors_have_anthropics_shape_wherever_they_arise(start_server):
    server = start_server(api_key="secret", body_bytes=2000)

    def kind(response):
        body = json.load(response)
        assert body["type"] == "error"
        return response.status, body["error"]["type"]

    def post(body, path=MESSAGES, key="secret"):
        return server.post(body, path, f"x-api-key: {key}\r\n")

    hello = question(MESSAGES)
    assert kind(post(hello, key="wrong")) == (401, "authentication_error")
    assert kind(post(b"{")) == kind(post(b"{", COUNT)) == (400, "invalid_request_error")
    assert (
        kind(post(hello | {"model": "gpt-5"}))
        == kind(post(hello, MESSAGES + "/batches"))
        == (404, "not_found_error")
    )
    assert kind(post(b" " * 3000)) == (413, "request_too_large")
    assert (
        server.post({"messages": HELLO}, CHAT, "x-api-key: secret\r\nAuthorization: Bearer none\r\n").status
        == 200
    )
    for outcome, expected in [
        ("overloaded", (429, "rate_limit_error")),
        ("unavailable", (503, "overloaded_error")),
        ("failed", (500, "api_error")),
    ]:
        server.answer_with(outcome)
        assert kind(post(hello | {"stream": True})) == expected
    server.answer_with(spell("Hi"), "failed")
    with sdk(server, "secret") as client, pytest.raises(anthropic.APIStatusError, match="api_error"):
        list(client.messages.create(model=MODEL, stream=True, **hello))
