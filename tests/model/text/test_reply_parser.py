"""The reply parser: examples in each dialect, and seeded properties."""

import json
import re
from random import Random

import pytest
from jinja_reference import random_json
from random_text import random_text
from replies import (
    CALL_BEGIN,
    CALL_END,
    CALLS_BEGIN,
    DIALECTS,
    SEPARATOR,
    Dialect,
    Reasoning,
    Reply,
    as_content,
    expectation,
    parse,
    parse_pieces,
    to_json,
    tool,
    write_calls,
)

each_dialect = pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)
OSLO = ("weather", {"city": "Oslo"})
OSLO_TEXT = ("weather", '{"city": "Oslo"}')
NOW_TEXT = ("now", "{}")


@pytest.mark.parametrize(
    ("start", "text", "reasoning", "content"),
    [
        (Reasoning.MAY_OPEN, "<think>\na\n\nb\n</think>\n\nYes. ", "a\n\nb", "Yes. "),
        (Reasoning.MAY_OPEN, "\n<think></think>x</think>", "", "x</think>"),
        (Reasoning.MAY_OPEN, " \n<thin> <think>a</think>\n", "", " \n<thin> <think>a</think>\n"),
        (Reasoning.MAY_OPEN, " <thi", "", " <thi"),
        (Reasoning.MAY_OPEN, "<think>cut </thi", "cut </thi", ""),
        (Reasoning.OPEN, "a < b</think>c", "a < b", "c"),
        (Reasoning.OPEN, "<think>\na</think>c", "a", "c"),
        (Reasoning.OPEN, "</think>c", "", "c"),
        (Reasoning.OPEN, '<tool_call>{"name": "now"}</think>c', '<tool_call>{"name": "now"}', "c"),
        (Reasoning.OVER, "<think>a</think>b", "", "<think>a</think>b"),
    ],
)
def test_reasoning(text_driver, start, text, reasoning, content):
    assert parse(text_driver, expectation(Dialect.QWEN, reasoning=start), text) == Reply(reasoning, content)


def test_is_reasoning_follows_the_markers(text_driver):
    expected = expectation(Dialect.NONE, reasoning=Reasoning.MAY_OPEN)
    deltas = text_driver.call("parse_reply", pieces=["<th", "ink>", "a</think", ">", "<think>"], **expected)
    assert [delta[3] for delta in deltas] == [False, True, True, False, False, False]


@pytest.mark.parametrize(
    ("text", "content", "calls"),
    [
        ('<tool_call>{"arguments": {"city": "Oslo"}, "name": "weather"}</tool_call>', "", [OSLO_TEXT]),
        ('<tool_call>{"id": 1, "name": "weather", "arguments": {"city": "Oslo"}}', "", [OSLO_TEXT]),
        (r'<tool_call>{"name": "weather", "arguments": "{\"city\": \"Oslo\"}"}</tool_call>', "", [OSLO_TEXT]),
        ('<tool_call>\n{"name": "now"}\n</tool_call>\n', "", [NOW_TEXT]),
        ('<tool_call>{"name": "now", "arguments": null}</tool_call>', "", [NOW_TEXT]),
        ('A\n<tool_call>{"name": "now"}</tool_call>\nB', "A\nB", [NOW_TEXT]),
        ('Use <tool_call>:<tool_call>{"name": "now"}</tool_call>', "Use <tool_call>:", [NOW_TEXT]),
    ],
)
def test_qwen(text_driver, text, content, calls):
    assert parse(text_driver, expectation(Dialect.QWEN), text) == Reply("", content, calls)


def test_a_missing_bracket_does_not_swallow_the_next_call(text_driver):
    broken = '<tool_call>{"name": "now", "arguments": {"a": [1</tool_call>'
    text = broken + '<tool_call>{"name": "now"}'
    streamed = Reply(calls=[("now", '{"a": [1'), NOW_TEXT], is_broken=True)
    assert parse(text_driver, expectation(Dialect.QWEN), text) == streamed
    assert parse(text_driver, expectation(Dialect.QWEN, streams=False), text) == Reply(
        "", broken, [NOW_TEXT], True
    )


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ('{"name": "weather", "parameters": {"city": "Oslo"}}', [OSLO_TEXT]),
        ('\n{"type": "function", "name": "weather", "parameters": {"city": "Oslo"}}', [OSLO_TEXT]),
        ('{"parameters": {"city": "Oslo"}, "name": "weather"}\n{"name": "now"}', [OSLO_TEXT, NOW_TEXT]),
        ('<|python_tag|>{"name": "weather", "arguments": {"city": "Oslo"}};', [OSLO_TEXT]),
    ],
)
def test_llama3(text_driver, text, calls):
    assert parse(text_driver, expectation(Dialect.LLAMA3), text) == Reply(calls=calls)


@pytest.mark.parametrize(
    ("body", "arguments"),
    [
        ("/>", "{}"),
        ('>\n{"a": 1}\n</｜DSML｜invoke>', '{"a": 1}'),
        (
            '><｜DSML｜parameter name="a" string="true"> 1\n"\\\x01</｜DSML｜parameter>',
            r'{"a": " 1\n\"\\\u0001"}',
        ),
        ('><｜DSML｜parameter name="a" string="false"> -1e999 </｜DSML｜parameter>', '{"a": -1e999}'),
        ('><｜DSML｜parameter name="a" string="false">1 May</｜DSML｜parameter>', '{"a": "1 May"}'),
        ('><｜DSML｜parameter name="a">1</｜DSML｜parameter>', '{"a": "1"}'),
        (
            '><｜DSML｜parameter name="a" string="false">["</｜DSML｜parameter>"]</｜DSML｜parameter>',
            '{"a": ["</｜DSML｜parameter>"]}',
        ),
    ],
)
def test_dsml(text_driver, body, arguments):
    end = "</｜DSML｜invoke>" if "parameter" in body else ""
    text = f'<｜DSML｜tool_calls>\n<｜DSML｜invoke name="now"{body}{end}\n</｜DSML｜tool_calls>'
    assert parse(text_driver, expectation(Dialect.DEEPSEEK_V4), text) == Reply(calls=[("now", arguments)])


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        (Dialect.DEEPSEEK_V3, f"{CALLS_BEGIN}{CALL_BEGIN}function{SEPARATOR}now\n```json\n```{CALL_END}"),
        (Dialect.DEEPSEEK_V3, f"{CALL_BEGIN}function{SEPARATOR}now{CALL_END}"),
        (Dialect.DEEPSEEK_V31, f"{CALLS_BEGIN}{CALL_BEGIN}now{SEPARATOR}{CALL_END}"),
    ],
)
def test_deepseek_v3_without_arguments(text_driver, dialect, text):
    assert parse(text_driver, expectation(dialect), text) == Reply(calls=[NOW_TEXT])


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        (Dialect.QWEN, " <tool_call>\nweather(city='Oslo')\n</tool_call> "),
        (Dialect.QWEN, '<tool_call>{"arguments": {"a": 1}}</tool_call>'),
        (Dialect.QWEN, '<tool_call>{"name": "weath'),
        (Dialect.QWEN, '{"name": "now", "arguments": {}}\n<tool_'),
        (Dialect.LLAMA3, '{"name": "Ada", "parameters": {}}'),
        (Dialect.LLAMA3, '{"name": "weather", "description": "A tool", "parameters": {}}'),
        (Dialect.LLAMA3, 'Write {"name": "now", "parameters": {}}'),
        (Dialect.LLAMA3, "<|python_tag|>print(1)"),
        (Dialect.LLAMA3, "{}\n"),
        (Dialect.DEEPSEEK_V3, f"{CALLS_BEGIN} nothing"),
        (Dialect.NONE, write_calls(Dialect.QWEN, OSLO)),
        *[(dialect, write_calls(dialect, ("weather_", {"a": "b"}))) for dialect in DIALECTS],
    ],
)
def test_what_is_no_call_stays_content(text_driver, dialect, text):
    assert parse(text_driver, expectation(dialect), text) == Reply(content=as_content(dialect, text))


def test_required_calls_without_a_dialect_are_qwens(text_driver):
    expected = expectation(Dialect.NONE, required=True)
    assert parse(text_driver, expected, write_calls(Dialect.QWEN, OSLO)) == Reply(calls=[OSLO_TEXT])


@each_dialect
def test_without_tools_or_within_a_format_nothing_is_a_call(text_driver, dialect):
    calls = write_calls(dialect, OSLO)
    assert parse(text_driver, expectation(dialect, tools=[]), calls) == Reply(content=calls)
    formatted = expectation(dialect, content_format='{"type": "any_text"}')
    assert parse(text_driver, formatted, "[" + calls) == Reply(content="[" + calls)
    assert parse(text_driver, formatted, '{"name": "now"}') == Reply(content='{"name": "now"}')
    assert parse(text_driver, formatted, calls) == Reply(calls=[OSLO_TEXT])


@each_dialect
def test_only_the_first_call_without_parallel_calls(text_driver, dialect):
    text = write_calls(dialect, OSLO, ("now", {"a": 1}))
    assert parse(text_driver, expectation(dialect, parallel=False), text) == Reply(calls=[OSLO_TEXT])


@each_dialect
def test_arguments_stream_and_a_cut_keeps_them(text_driver, dialect):
    before, _ = write_calls(dialect, OSLO).split("lo")
    deltas = text_driver.call("parse_reply", pieces=[before, "l"], **expectation(dialect))
    assert [delta[2] for delta in deltas] == [[[0, "weather", '{"city": "Os']], [[0, "", "l"]], []]


@each_dialect
def test_random_calls_read_back(text_driver, dialect):
    random = Random(1)
    names = ["weather", "weather_map", 'a "b"\\', "größe"]
    markers = ["</tool_call>", "</think>", CALL_END, "```", "</｜DSML｜invoke>", "}", '"', "\\"]
    for _ in range(100):
        values = {"text": random_text(random, markers), 'k"ey': random_json(random), "n": random_json(random)}
        calls = [
            (random.choice(names), dict(random.sample(list(values.items()), random.randint(0, 3))))
            for _ in range(random.randint(1, 3))
        ]
        types = {key: {"type": "string"} for key, value in values.items() if isinstance(value, str)}
        tools = [tool(name, {"properties": types}) for name in names]
        expected = expectation(dialect, reasoning=Reasoning.MAY_OPEN, tools=tools)
        content = random.choice(["", "Let me see.", "a < b"])
        text = f"<think>\nhm\n</think>\n\n{content}{write_calls(dialect, *calls)}"
        wanted = Reply("hm", content, [(name, to_json(arguments)) for name, arguments in calls])
        assert parse(text_driver, expected, text) == wanted


def damaged_reply(random, dialect):
    whole = "<think>a</think> b" + write_calls(dialect, OSLO, ("now", {"é": [1, "}"], "b": 2}), ("other", {}))
    parts = re.findall(r"<[^<>]*>|\w+|.|\n", whole)[random.choice([0, 5]) :]
    for _ in range(random.randint(0, 4)):
        start = random.randrange(len(parts) + 1)
        parts[start : start + random.randint(0, 3)] = random.choices([*parts, " "], k=random.randint(0, 2))
    text = "".join(parts)
    return text[: random.choice([len(text), random.randint(0, len(text))])]


@each_dialect
def test_every_cut_of_a_damaged_reply_gives_the_same(text_driver, dialect):
    random = Random(2)
    with_calls = 0
    for round_ in range(200):
        expected = expectation(dialect, reasoning=random.choice(list(Reasoning)), streams=round_ % 3 > 0)
        text = damaged_reply(random, dialect)
        reply = parse(text_driver, expected, text)
        for cut in range(len(text)) if round_ < 2 else []:
            assert parse_pieces(text_driver, expected, [text[:cut], text[cut:]]) == reply, (text, cut)
        if not reply.calls and expected["reasoning"] == Reasoning.OVER:
            assert reply.content == as_content(dialect, text)
        if not (reply.is_broken and expected["streams"]):
            assert all(isinstance(json.loads(arguments), dict) for _, arguments in reply.calls), text
        with_calls += bool(reply.calls)
    assert with_calls > 50
