"""Tool calls and reasoning, as the official client sees them. tests/model/text has each dialect in depth."""

import json

import pytest
from scripted import CHAT, END, HELLO, MODEL, TOKENIZER, spell

PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": PARAMETERS}}
STRICT = {"type": "function", "function": WEATHER["function"] | {"strict": True}}
NAMED = {"type": "function", "function": {"name": "weather"}}
CITIES = ["Zürich", "Oslo"]

REPLIES = {
    "qwen": "\n".join(
        f'<tool_call>\n{{"name": "weather", "arguments": {{"city": "{city}"}}}}\n</tool_call>'
        for city in CITIES
    ),
    "llama3": "; ".join(f'{{"name": "weather", "parameters": {{"city": "{city}"}}}}' for city in CITIES),
    "deepseekv3": "<｜tool▁calls▁begin｜>"
    + "\n".join(
        f'<｜tool▁call▁begin｜>function<｜tool▁sep｜>weather\n```json\n{{"city": "{city}"}}\n```'
        "<｜tool▁call▁end｜>"
        for city in CITIES
    )
    + "<｜tool▁calls▁end｜>",
    "deepseekv4": "<｜DSML｜tool_calls>\n"
    + "".join(
        '<｜DSML｜invoke name="weather">\n'
        f'<｜DSML｜parameter name="city" string="true">{city}</｜DSML｜parameter>\n</｜DSML｜invoke>\n'
        for city in CITIES
    )
    + "</｜DSML｜tool_calls>",
    "qwen3_coder": "\n".join(
        f"<tool_call>\n<function=weather>\n<parameter=city>\n{city}\n</parameter>\n</function>\n</tool_call>"
        for city in CITIES
    ),
    "glm": "".join(
        f"<tool_call>weather\n<arg_key>city</arg_key>\n<arg_value>{city}</arg_value>\n</tool_call>"
        for city in CITIES
    ),
}


@pytest.fixture
def server(start_server):
    return start_server(tool_call_parser="qwen", reasoning_parser="think")


def ask(server, stream, **options):
    options = {"model": MODEL, "messages": HELLO} | options
    with server.client() as client:
        if not stream:
            return client.chat.completions.create(**options)
        with client.chat.completions.stream(stream_options={"include_usage": True}, **options) as events:
            return events.get_final_completion()


@pytest.mark.parametrize("dialect", REPLIES)
def test_reasoning_and_then_two_calls(start_server, dialect):
    server = start_server(tool_call_parser=dialect, reasoning_parser="think")
    thought = spell("<think>Two cities.</think>")
    server.answer_with(thought + spell(REPLIES[dialect]) + [END], "end_token")
    for stream in (False, True):
        answer = ask(server, stream, tools=[STRICT])
        (choice,) = answer.choices
        calls = choice.message.tool_calls
        assert (choice.finish_reason, choice.message.reasoning_content) == ("tool_calls", "Two cities.")
        assert not choice.message.content
        assert [call.function.name for call in calls] == ["weather"] * 2
        assert [json.loads(call.function.arguments) for call in calls] == [{"city": city} for city in CITIES]
        assert len({call.id for call in calls}) == 2
        assert 0 < answer.usage.completion_tokens_details.reasoning_tokens <= len(thought)


def test_markers_are_text_where_no_tool_may_be_called(server):
    server.answer_with(spell(REPLIES["qwen"]) + [END], "end_token")
    for options in [{}, {"tools": [WEATHER], "tool_choice": "none"}]:
        (choice,) = ask(server, False, **options).choices
        assert (choice.message.content, choice.finish_reason) == (REPLIES["qwen"], "stop")


def test_a_call_that_is_cut_short_finishes_with_length(server):
    server.answer_with(spell(REPLIES["qwen"][:55]), "length")
    assert ask(server, False, tools=[WEATHER]).choices[0].finish_reason == "length"


def test_reasoning_may_stay_in_the_content(server):
    server.answer_with(spell("<think>a</think>b") + [END], "end_token")
    answer = ask(server, False, extra_body={"separate_reasoning": False})
    assert answer.choices[0].message.content == "<think>a</think>b"


def test_a_grammar_holds_any_call_that_may_be_made(server):
    for options, has_grammar in [
        ({"tools": [WEATHER]}, True),
        ({"tools": [WEATHER], "extra_body": {"ignore_eos": True}}, False),
        ({"tools": [STRICT]}, True),
        ({"tools": [WEATHER], "tool_choice": "required"}, True),
        ({"tools": [WEATHER], "tool_choice": NAMED}, True),
        ({"tools": [STRICT], "tool_choice": "none"}, False),
    ]:
        ask(server, False, **options)
        assert server.submitted()[-1]["has_grammar"] == has_grammar, options


def test_tools_calls_and_results_reach_a_template_that_knows_none(server):
    call = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    history = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "sleet"},
    ]
    ask(server, False, messages=HELLO + history, tools=[WEATHER])
    prompt = TOKENIZER.decode(server.submitted()[0]["prompt"])
    assert prompt.index('"required"') < prompt.index("Hello") < prompt.index("Oslo") < prompt.index("sleet")


def test_bad_tools_are_named(server):
    quoted = {"type": "function", "function": {"name": 'a"b'}}
    broken_call = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": [1]}}]}
    for change, field in [
        ({"tools": [{"type": "web_search"}]}, "tools[0].type"),
        ({"tools": [quoted]}, "tools[0].function.name"),
        ({"tools": [WEATHER, WEATHER]}, "tools[1].function.name"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tool_choice": "any", "tools": [WEATHER]}, "tool_choice"),
        ({"tool_choice": NAMED}, "tool_choice.function.name"),
        ({"messages": [broken_call]}, "messages[0].tool_calls[0].function.arguments"),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema"),
        ({"reasoning_effort": "some"}, "reasoning_effort"),
    ]:
        response = server.post({"messages": HELLO} | change, CHAT)
        assert (response.status, json.load(response)["error"]["param"]) == (400, field)


def test_a_forced_tool_whose_parameters_are_no_object_is_a_400(server):
    tool = {"type": "function", "function": {"name": "f", "parameters": {"type": "string"}}}
    assert server.post({"messages": HELLO, "tools": [tool], "tool_choice": "required"}, CHAT).status == 400
