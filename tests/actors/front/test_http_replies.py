"""Where a reply ends, what it is reported as, and how it comes back in the next request."""

import json

import pytest
from paths import FIXTURES
from scripted import CHAT, END, HELLO, TOKENIZER, encode, events_of, spell

NOTE = {"type": "function", "function": {"name": "note", "parameters": {"type": "object"}}}
CALL = '<tool_call>\n{"name": "note", "arguments": {"text": "one END two"}}\n</tool_call>'
HALF_A_CALL = CALL[: CALL.index(" two")]

# Keeps a message's reasoning, opens the reasoning of a new one, and trims the content.
THINKING = """
{%- for m in messages -%}
  [{{ m.role }}]{{ m.mood }}
  {%- if m.role == "assistant" %}<think>{{ m.reasoning_content }}</think>{% endif %}
  {{- m.content | trim }}[end]
{%- endfor -%}
{%- if add_generation_prompt %}[assistant]<think>{% endif -%}
"""

# Each is strict about earlier calls in a way that some published template is.
CALL_TEMPLATES = {
    "mapping": "{% for key, value in c.function.arguments.items() %}{{ key }}={{ value }}{% endfor %}",
    "silent": "{% if c.function.arguments is mapping %}{{ c.function.arguments | tojson }}{% endif %}",
    "text": "{{ '' + c.function.arguments }}",
    "one call": "{{ raise_exception('one') if loop.length > 1 else c.function.arguments | tojson }}",
    "short ids": "{{ raise_exception('id') if c.id | length != 9 else c.function.arguments | tojson }}",
}

each_delivery = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture
def server(start_server):
    return start_server(tool_call_parser="qwen", reasoning_parser="think")


@pytest.fixture
def with_template(start_server, tmp_path):
    def start(source, **settings):
        (tmp_path / "template.jinja").write_text(source)
        return start_server(chat_template=str(tmp_path / "template.jinja"), **settings)

    return start


def chat(server, text, outcome="end_token", **fields):
    """The message and the finish reason, when the model writes this text."""
    server.answer_with(spell(text) + [END] * (outcome == "end_token"), outcome)
    response = server.post({"messages": HELLO} | fields, CHAT)
    assert response.status == 200, response.read()
    if not fields.get("stream"):
        (choice,) = json.load(response)["choices"]
        return choice["message"] | {"content": choice["message"]["content"] or ""}, choice["finish_reason"]
    message = {"role": "assistant", "content": ""}
    choices = [event["choices"][0] for event in events_of(response.read())[:-1]]
    for delta in (choice["delta"] for choice in choices):
        for key in ("content", "reasoning_content"):
            if delta.get(key):
                message[key] = message.get(key, "") + delta[key]
        for call in delta.get("tool_calls", []):
            if "id" in call:
                message.setdefault("tool_calls", []).append(call)
            else:
                message["tool_calls"][call["index"]]["function"]["arguments"] += call["function"]["arguments"]
    return message, choices[-1]["finish_reason"]


def arguments_of(message):
    return [json.loads(call["function"]["arguments"]) for call in message["tool_calls"]]


def last_prompt(server):
    return TOKENIZER.decode(server.submitted()[-1]["prompt"], skip_special_tokens=False)


@each_delivery
def test_a_stop_string_cuts_no_call(server, stream):
    text = f"Well.\n{CALL}\n{CALL}"
    message, finish = chat(server, text, tools=[NOTE], stop=["END", "\n", "}"], stream=stream)
    assert (message["content"], finish) == ("Well.", "tool_calls")
    assert arguments_of(message) == [{"text": "one END two"}] * 2
    message, finish = chat(server, f"No END {CALL}", tools=[NOTE], stop="END", stream=stream)
    assert (message, finish) == ({"role": "assistant", "content": "No "}, "stop")


@each_delivery
@pytest.mark.parametrize(("outcome", "reason"), [("end_token", "stop"), ("length", "length")])
def test_half_a_call_is_not_reported_as_a_call(server, stream, outcome, reason):
    message, finish = chat(server, CALL + HALF_A_CALL, outcome, tools=[NOTE], stop="END", stream=stream)
    assert finish == reason
    if not stream:
        assert (message["content"], arguments_of(message)) == (HALF_A_CALL, [{"text": "one END two"}])


@each_delivery
def test_a_call_in_reasoning_that_is_never_closed(server, stream):
    message, finish = chat(server, "<think>I note it.\n" + CALL, tools=[NOTE], stream=stream)
    assert (message["reasoning_content"], message["content"], finish) == ("I note it.", "", "tool_calls")
    assert arguments_of(message) == [{"text": "one END two"}]


@each_delivery
def test_a_stop_string_ends_the_answer_and_not_the_reasoning(server, stream):
    text = "<think>\na\n\nb\n</think>\n\nYes.\n\nMore."
    message, finish = chat(server, text, stop="\n\n", stream=stream)
    assert (message["reasoning_content"], message["content"], finish) == ("a\n\nb", "Yes.", "stop")
    message, _ = chat(server, text, stop="\n\n", stream=stream, separate_reasoning=False)
    assert message == {"role": "assistant", "content": text.removesuffix("\n\nMore.")}


def test_tools_that_are_too_many_for_a_grammar_are_served_without_one(with_template):
    server = with_template("{{ tools[0].function.name }}", tool_call_parser="qwen")
    tools = [NOTE] + [{"function": {"name": f"{index:04}" * 64}} for index in range(128)]
    _, finish = chat(server, CALL, tools=tools)
    assert (finish, server.submitted()[-1]["has_grammar"]) == ("tool_calls", False)


def test_a_stop_string_cuts_no_json(server):
    text = '{"a": "one END two"}'
    message, finish = chat(server, text, stop="END", response_format={"type": "json_object"})
    assert (message["content"], finish) == (text, "stop")


@each_delivery
@pytest.mark.parametrize("name", [None, *CALL_TEMPLATES])
def test_any_reply_can_be_sent_back(start_server, with_template, name, stream):
    source = "{{ tools }}{% for m in messages %}{{ m.content }}{% for c in m.tool_calls or [] %}"
    source += CALL_TEMPLATES.get(name, "") + "{% endfor %}{% endfor %}"
    server = with_template(source, tool_call_parser="qwen") if name else start_server()
    huge = CALL.replace('"one END two"', '1e999, "b": "three"')
    message, _ = chat(server, CALL + huge + HALF_A_CALL, "length", tools=[NOTE], stream=stream)
    results = [
        {"role": "tool", "tool_call_id": call["id"], "content": f"result {index}"}
        for index, call in enumerate(message["tool_calls"])
    ]
    chat(server, "Done.", messages=[*HELLO, message, *results], tools=[NOTE])
    prompt = last_prompt(server)
    assert (prompt.count("one END"), prompt.count("three"), prompt.count("result ")) == (2, 1, len(results))


def test_calls_that_a_template_takes_one_at_a_time_keep_their_results(with_template):
    source = "{% for m in messages %}{{ m.content }}{% for c in m.tool_calls or [] %}"
    server = with_template(source + CALL_TEMPLATES["one call"] + "{% endfor %}{% endfor %}")
    calls = [{"id": key, "function": {"name": "note", "arguments": {key: 1}}} for key in "ab"]
    results = [{"role": "tool", "tool_call_id": key, "content": key.upper()} for key in "ba"]
    chat(server, "Done.", messages=[*HELLO, {"role": "assistant", "tool_calls": calls}, *results])
    assert last_prompt(server) == 'Hello{"a": 1}A{"b": 1}B'


@each_delivery
@pytest.mark.parametrize(
    ("last", "field", "prompt_end", "reply"),
    [
        ({"reasoning_content": "Add.", "content": "The sum is "}, True, "Add.</think>The sum is", ("", None)),
        ({"reasoning": "Add.", "content": "Write"}, "content", "Add.</think>Write", ("", None)),
        ({"reasoning_content": "Add "}, "reasoning_content", "Add ", ("4", " <think>2")),
        ({"content": "<think>Add"}, True, "</think><think>Add", ("4", " <think>2")),
    ],
)
def test_a_message_is_continued_as_its_template_writes_it(
    with_template, stream, last, field, prompt_end, reply
):
    server = with_template(THINKING)
    text = " <think>2</think>4"
    messages = [*HELLO, {"role": "assistant"} | last]
    message, _ = chat(server, text, messages=messages, continue_final_message=field, stream=stream)
    assert last_prompt(server) == "[user]Hello[end][assistant]<think>" + prompt_end
    assert (message["content"], message.get("reasoning_content")) == (reply[0] or text, reply[1])


def test_a_message_that_the_template_drops_cannot_be_continued(with_template):
    server = with_template("{{ messages[0].content }}")
    body = {"messages": [*HELLO, {"role": "assistant", "content": "a"}], "continue_final_message": True}
    response = server.post(body, CHAT)
    assert (response.status, json.load(response)["error"]["param"]) == (400, "messages")


def test_a_template_sees_every_field_of_a_message(with_template):
    server = with_template(THINKING)
    chat(server, "Hi", messages=[HELLO[0] | {"mood": "Glad: ", "refusal": None}])
    assert last_prompt(server).startswith("[user]Glad: Hello")


def test_deepseek_v4s_tasks(start_server, server, tmp_path):
    fixture = FIXTURES / "llama"
    (tmp_path / "tokenizer.json").write_bytes((fixture / "tokenizer.json").read_bytes())
    (tmp_path / "config.json").write_text('{"model_type": "deepseek_v4", "eos_token_id": 1}')
    v4 = start_server(folder=str(tmp_path))
    action = HELLO[0] | {"task": "action"}
    answer = {"role": "assistant", "content": "Search", "reasoning_content": "Hm."}
    for fields, prompt_end in [
        ({"messages": [action]}, "<｜Assistant｜></think><｜action｜>"),
        ({"messages": [action], "reasoning_effort": "low"}, "<｜Assistant｜><think><｜action｜>"),
        ({"task": "domain"}, "<｜domain｜>"),
        (
            {"messages": [action, answer | {"task": "title"}], "reasoning_effort": "low"},
            "<｜Assistant｜><think><｜action｜>Search<｜end▁of▁sentence｜><｜title｜>",
        ),
    ]:
        assert chat(v4, "Search", **fields)[0]["content"] == "Search"
        assert v4.submitted()[-1]["prompt"] == encode("<｜begin▁of▁sentence｜><｜User｜>Hello" + prompt_end)
    for extra in [{"task": "dance"}, {"wo_eos": True}, {"response_format": {"type": "object"}}]:
        assert v4.post({"messages": [HELLO[0] | extra]}, CHAT).status == 400
    assert server.post({"messages": HELLO, "task": "action"}, CHAT).status == 400
