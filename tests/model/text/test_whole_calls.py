"""A call is whole or is not reported as one: what the parser reports, and what the grammar allows."""

import json
import re
from random import Random

import pytest
from jinja_reference import random_json
from replies import (
    CITY,
    DIALECTS,
    Dialect,
    Reasoning,
    Reply,
    allows,
    as_content,
    expectation,
    parse,
    parse_pieces,
    tool,
    write_calls,
)

OSLO = ("weather", {"city": "Oslo"})
OSLO_TEXT = ("weather", '{"city": "Oslo"}')

each_dialect = pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)


@each_dialect
def test_a_call_cut_anywhere_is_whole_or_is_text(text_driver, dialect):
    arguments = {"city": "Oslo", "days": [1, 2]}
    whole = "Well." + write_calls(dialect, ("weather", arguments))
    for length in range(len(whole) + 1):
        text = whole[:length]
        held = parse_pieces(text_driver, expectation(dialect, streams=False), [text])
        streamed = parse_pieces(text_driver, expectation(dialect), [text])
        if held.calls:
            assert held == streamed == Reply("", "Well.", [("weather", json.dumps(arguments))])
        else:
            assert held.content == as_content(dialect, text)
            assert streamed.is_broken or not streamed.calls
        for _, partial in streamed.calls if streamed.is_broken else []:
            assert partial.startswith("{")
            with pytest.raises(json.JSONDecodeError):
                json.loads(partial)
    assert held.calls


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        (Dialect.QWEN, '<tool_call>{"name": "now", "arguments": [1]}</tool_call>'),
        (Dialect.QWEN, '<tool_call>{"name": "now", "arguments": "soon"}</tool_call>'),
        (Dialect.QWEN, '<tool_call>{"name": "now", "arguments": {\'a\': 1}}</tool_call>'),
        (Dialect.QWEN, '<tool_call>{"name": "now", "arguments": {"a": "1\n2"}}</tool_call>'),
        (Dialect.QWEN, '<tool_call>{"name": "now" a=1}</tool_call>'),
        (Dialect.DEEPSEEK_V31, "<｜tool▁call▁begin｜>now<｜tool▁sep｜>a=1<｜tool▁call▁end｜>"),
        (Dialect.DEEPSEEK_V4, '<｜DSML｜invoke name="now">a=1</｜DSML｜invoke>'),
        (Dialect.QWEN3_CODER, "<function=now><parameter=a>1</parameter>b=2</function>"),
        (Dialect.GLM, "<tool_call>now<arg_key>a</arg_key>1</tool_call>"),
    ],
)
def test_arguments_that_are_no_object_make_no_call(text_driver, dialect, text):
    assert parse(text_driver, expectation(dialect, streams=False), text) == Reply(
        content=text, is_broken=True
    )
    assert parse(text_driver, expectation(dialect), text).is_broken


def test_arguments_are_whole_when_python_can_read_them(text_driver):
    def refuse(constant):
        raise ValueError(constant)

    random = Random(1)
    verdicts = []
    for _ in range(600):
        letters = list(
            json.dumps({"a": random_json(random), "b": [1e-7, -0.5, {}]}, indent=random.choice([None, 1]))
        )
        place = random.randrange(1, len(letters))
        letters[place : place + random.randint(0, 1)] = random.choice(
            ["", *'{}[],:"\\0e-.u \n', "1e999", r"\ud800"]
        )
        text = "".join(letters)
        try:
            json.loads(text, parse_constant=refuse)
            verdicts.append(True)
        except ValueError:
            verdicts.append(False)
        call = f"<tool_call>{json.dumps({'name': 'now', 'arguments': text})}</tool_call>"
        reply = parse_pieces(text_driver, expectation(Dialect.QWEN, streams=False), [call])
        assert bool(reply.calls) == verdicts[-1], text
    assert 100 < sum(verdicts) < 500


@each_dialect
@pytest.mark.parametrize("streams", [False, True])
def test_a_call_in_reasoning_counts_only_if_the_reasoning_is_never_closed(text_driver, dialect, streams):
    expected = expectation(dialect, reasoning=Reasoning.MAY_OPEN, streams=streams)
    thought = "Not <tool_call> yet."
    calls = write_calls(dialect, OSLO, OSLO)
    text = f"<think>{thought}{calls}"
    assert parse(text_driver, expected, text) == Reply(thought, calls=[OSLO_TEXT] * 2)
    assert parse(text_driver, expected | {"is_cut": True}, text) == Reply(thought + calls)
    assert parse(text_driver, expected, text + " No.</think>Dry.") == Reply(f"{thought}{calls} No.", "Dry.")
    half = calls[: calls.index("slo")]
    assert parse(text_driver, expected, f"<think>{thought}{half}") == Reply(thought + half)


def test_reasoning_streams_past_a_marker_that_opens_no_call(text_driver):
    expected = expectation(Dialect.QWEN, reasoning=Reasoning.OPEN)
    deltas = text_driver.call("parse_reply", pieces=["Use <tool_call>", " now"], **expected)
    assert [delta[0] for delta in deltas] == ["Use", " <tool_call> now", ""]


@pytest.mark.parametrize("dialect", [Dialect.QWEN3_CODER, Dialect.GLM], ids=lambda dialect: dialect.name)
@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "string"}, "7", "7"),
        ({"type": "string"}, '\n  "a"\n', '\n  "a"\n'),
        ({"type": "string"}, "", ""),
        ({"type": "integer"}, "7", 7),
        ({"type": "integer"}, "seven", "seven"),
        ({"type": "boolean"}, "True", True),
        ({"type": "array"}, '[1, "a"]', [1, "a"]),
        ({"type": ["string", "null"]}, "None", None),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "10115", "10115"),
        ({"type": ["integer", "string"]}, "1.5", "1.5"),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"allOf": [{"$ref": "#/$defs/zip"}, {"minLength": 1}]}, "10115", "10115"),
        ({"$ref": "#/$defs/loop"}, "7", 7),
        ({}, "None", "None"),
    ],
)
def test_the_schema_gives_a_bare_value_its_type(text_driver, dialect, schema, text, value):
    loop = {"anyOf": [{"$ref": "#/$defs/loop"}] * 2}
    definitions = {"zip": {"type": "string"}, "loop": loop, "root": {"properties": {"a": schema}}}
    expected = expectation(dialect, tools=[tool("f", {"$ref": "#/$defs/root", "$defs": definitions})])
    ((_, arguments),) = parse(text_driver, expected, write_calls(dialect, ("f", {"a": text}))).calls
    assert arguments == json.dumps({"a": value})


@each_dialect
def test_once_a_call_opens_the_grammar_holds_it_to_a_tool(text_driver, dialect):
    call = write_calls(dialect, OSLO)
    unusual = write_calls(dialect, ("now", {}), ("weather", {"-x y": [1, {"é": None}], "b": 'a\n"<b>'}))
    good = ["", "No need.", '{"weather": "dry"}', call, "Let me see." + call, unusual]
    bad = [write_calls(dialect, ("NAME", {})), call[: call.index("slo")]]
    assert allows(text_driver, expectation(dialect), *good, *bad) == [True] * len(good) + [False] * len(bad)
    assert allows(text_driver, expectation(dialect, parallel=False), call, unusual) == [True, False]


@each_dialect
def test_a_name_is_no_pattern(text_driver, dialect):
    names = ["a.b", "größe (m|ft)*", "a-b", "ab"]
    expected = expectation(dialect, tools=[tool(name) for name in names[:2]])
    texts = [write_calls(dialect, (name, {})) for name in names]
    assert allows(text_driver, expected, *texts) == [True, True, False, False]


def test_llama3s_call_without_a_marker_follows_a_strict_schema(text_driver):
    expected = expectation(Dialect.LLAMA3, tools=[tool("weather", CITY, strict=True)])
    call = '{"name": "weather", "parameters": {"city": "Oslo"}}'
    wrong = call.replace('"Oslo"', "7")
    good = ["", call, "\n" + call, '{"city": 7}', " Say " + wrong]
    bad = [wrong, " " + wrong, "Now <|python_tag|>" + wrong]
    assert allows(text_driver, expected, *good, *bad) == [True] * len(good) + [False] * len(bad)


def test_qwen35_may_write_pythons_words_under_a_strict_schema(text_driver):
    properties = {"on": {"const": True}, "note": {"type": ["string", "null"]}, "any": {}}
    expected = expectation(Dialect.QWEN3_CODER, tools=[tool("f", {"properties": properties}, strict=True)])
    good = write_calls(Dialect.QWEN3_CODER, ("f", {"on": "True", "note": "None"}))
    # With no type, the parser would make a string of the word.
    untyped = write_calls(Dialect.QWEN3_CODER, ("f", {"any": "None"}))
    assert allows(text_driver, expected, good, good.replace("True", "False"), untyped) == [True, False, False]
    assert parse(text_driver, expected, good).calls == [("f", '{"on": true, "note": null}')]


def test_qwen3_coder_may_forget_its_first_marker(text_driver):
    expected = expectation(Dialect.QWEN3_CODER)
    text = write_calls(Dialect.QWEN3_CODER, OSLO).replace("<tool_call>\n", "")
    assert allows(text_driver, expected, text, text.replace("weather", "NAME")) == [True, False]
    assert parse(text_driver, expected, text) == Reply(calls=[OSLO_TEXT])


@each_dialect
@pytest.mark.parametrize("required", [False, True])
def test_the_grammar_lets_a_call_end_the_reasoning(text_driver, dialect, required):
    call = write_calls(dialect, OSLO)
    wrong = call.replace("weather", "NAME")
    texts = [f"Hm.{call}", f"Hm.{wrong}</think>{call}", f"Hm.{wrong}", f"Hm.</think>{wrong}"]
    for reasoning, start in [(Reasoning.OPEN, ""), (Reasoning.MAY_OPEN, "<think>")]:
        expected = expectation(dialect, reasoning=reasoning, required=required)
        assert allows(text_driver, expected, *[start + text for text in texts]) == [True, True, False, False]


@each_dialect
@pytest.mark.parametrize("strict", [False, True])
def test_what_the_grammar_lets_end_has_only_whole_calls(text_driver, dialect, strict):
    random = Random(2)
    tools = [
        tool("weather", CITY | {"required": ["city"], "additionalProperties": False}, strict),
        tool("now"),
    ]
    expected = expectation(dialect, reasoning=Reasoning.MAY_OPEN, tools=tools)
    texts = []
    for _ in range(150):
        whole = random.choice(["", "<think>a", "<think>a</think>b"]) + write_calls(
            dialect, OSLO, ("now", {"b": [2]})
        )
        parts = re.findall(r"<[^<>]*>|\w+|.|\n", whole)
        place = random.randrange(len(parts))
        parts[place : place + random.randint(0, 2)] = random.choices(parts, k=random.randint(0, 1))
        texts.append("".join(parts))
    calls = 0
    for text, is_allowed in zip(texts, allows(text_driver, expected, *texts), strict=True):
        reply = parse_pieces(text_driver, expected, [text]) if is_allowed else Reply()
        assert not reply.is_broken, text
        calls += len(reply.calls)
        for name, arguments in reply.calls:
            assert not strict or name == "now" or isinstance(json.loads(arguments)["city"], str), text
    assert calls > 25


@pytest.mark.parametrize(
    ("dialect", "strict"), [(Dialect.LLAMA3, False), (Dialect.LLAMA3, True), (Dialect.QWEN3_CODER, False)]
)
def test_many_tools_and_a_long_reply_fit_in_a_real_vocabulary(
    text_driver, smollm2_text_folder, dialect, strict
):
    tools = [tool(f"{index}_search_the_repository") for index in range(128)]
    tools.append(tool("weather", CITY, strict))
    expected = expectation(dialect, reasoning=Reasoning.MAY_OPEN, tools=tools)
    prose = 'If a < b, write <b> or {"b": "你好"}.\n' * 10
    texts = [
        f"<think>{prose}</think>\n\n{prose}"
        + write_calls(dialect, (f"{index}_search_the_repository", {"a": prose}))
        for index in (127, 128)
    ]
    settings = {"folder": str(smollm2_text_folder), "end_token": 2, "with_every_mask": True}
    assert text_driver.call("grammar_allows", texts=texts, **settings, **expected) == [True, False]
