"""Gemma 4's thought channel, and its notation for arguments. The tests of all dialects have its calls too."""

import json
from random import Random

import pytest
from replies import (
    QUOTE,
    Dialect,
    Reasoning,
    ReasoningDialect,
    Reply,
    allows,
    expectation,
    parse,
    parse_pieces,
    tool,
    write_calls,
)

OPEN, CLOSE = "<|channel>thought\n", "<channel|>"
CALL = write_calls(Dialect.GEMMA4, ("weather", {"city": "Oslo"}))
OSLO = ("weather", '{"city": "Oslo"}')


def gemma(reasoning=Reasoning.MAY_OPEN, **changes):
    return expectation(
        Dialect.GEMMA4, reasoning_dialect=ReasoningDialect.GEMMA4, reasoning=reasoning, **changes
    )


def call_with(arguments):
    return f"<|tool_call>call:now{arguments.replace('`', QUOTE)}<tool_call|>"


@pytest.mark.parametrize(
    ("start", "text", "reply"),
    [
        (Reasoning.MAY_OPEN, f"{OPEN}a <think>\n{CLOSE}Yes.", Reply("a <think>", "Yes.")),
        (Reasoning.MAY_OPEN, "A thought.", Reply("", "A thought.")),
        (Reasoning.MAY_OPEN, "<|channel>", Reply()),
        (Reasoning.OPEN, f"a{CLOSE}{CALL}{CALL}", Reply("a", "", [OSLO, OSLO])),
        (Reasoning.OPEN, f"a{CALL}", Reply("a", "", [OSLO])),
        (Reasoning.OVER, f"{OPEN}{CLOSE}Yes.", Reply("", "Yes.")),
        (Reasoning.OVER, f"Yes.{CLOSE} <|", Reply("", "Yes. <|")),
        (Reasoning.MAY_OPEN, f"{OPEN}a{CLOSE}b {OPEN}c\n{CLOSE}d", Reply("a\nc", "b d")),
        (Reasoning.MAY_OPEN, f"<|turn>model\n{OPEN}a{CLOSE}b", Reply("a", "b")),
    ],
)
def test_the_thought_channel(text_driver, start, text, reply):
    assert parse(text_driver, gemma(start), text) == reply


def test_a_marker_stays_where_it_is_data(text_driver):
    text = f"{OPEN}{CLOSE}<tool_call|>"
    ((_, arguments),) = parse(text_driver, gemma(), call_with(f"{{a:`{text}`}}")).calls
    assert json.loads(arguments) == {"a": text}
    formatted = gemma(content_format='{"type": "any_text"}')
    assert parse(text_driver, formatted, f"{OPEN}a{CLOSE}[{text}") == Reply("a", "[" + text)


@pytest.mark.parametrize(
    ("written", "arguments"),
    [
        ("{}", {}),
        ('{a:`7`,b:7,c:`"\\n\n{,}`,d:``}', {"a": "7", "b": 7, "c": '"\\n\n{,}', "d": ""}),
        ("{a:[[],{},{b:[1.5e3,null]}],c:true}", {"a": [[], {}, {"b": [1500, None]}], "c": True}),
        ("{ first name : `Ada` ,\n `a:b`: [ 1 , 2 ] }", {"first name": "Ada", "a:b": [1, 2]}),
        ("{a:None,b:False,7:1}", {"a": None, "b": False, "7": 1}),
        ('{"a":"x,\\"}",b:12:30}', {"a": 'x,"}', "b": "12:30"}),
    ],
)
def test_arguments(text_driver, written, arguments):
    ((_, text),) = parse(text_driver, gemma(), call_with(written)).calls
    assert json.loads(text) == arguments


@pytest.mark.parametrize(
    "written", ["{a}", "{a:}", "{a:1,}", "{a:[1}", "{a:`b}", "{a:`b`c}", "{[1]:2}", "{a:1"]
)
def test_malformed_arguments_make_no_call(text_driver, written):
    reply = parse(text_driver, gemma(streams=False), call_with(written))
    assert reply == Reply(content="call:now" + written.replace("`", ""), is_broken=True)
    assert parse(text_driver, gemma(), call_with(written)).is_broken


def test_any_split_gives_the_same_and_no_marker_is_content(text_driver):
    random = Random(1)
    markers = ["<|channel>", CLOSE, "<|tool_call>", "<tool_call|>", QUOTE]
    parts = [*markers, OPEN, CALL, "call:now{", "a:", "}", "[", ",", "1", "é", " ", "\n", "thought"]
    for _ in range(500):
        expected = gemma(random.choice(list(Reasoning)), streams=random.random() < 0.5)
        pieces = random.choices(parts, k=random.randint(0, 12))
        reply = parse(text_driver, expected, "".join(pieces))
        assert parse_pieces(text_driver, expected, pieces) == reply, pieces
        assert not any(marker in reply.content for marker in markers), pieces


def test_a_strict_call_has_its_keys_by_the_alphabet(text_driver):
    properties = {
        "zone": {"enum": ["a", {"b:": [1]}, None]},
        "Day": {"type": "integer"},
        "at": {"type": "string"},
    }
    schema = {"properties": properties, "required": ["zone"]}
    expected = gemma(tools=[tool("now", schema, strict=True)], required=True)
    good = ["{at:`x\n`,Day:1,zone:`a`}", "{zone:{`b:`:[1]}}", "{zone:null}", "{zone:None}"]
    bad = ["{zone:`a`,Day:1}", "{Day:1}", '{zone:"a"}', "{at:1,zone:`a`}", "{at:`x`y`,zone:`a`}"]
    texts = [f"{OPEN}hm{CLOSE}{call_with(written)}" for written in good + bad]
    assert allows(text_driver, expected, *texts) == [True] * len(good) + [False] * len(bad)


def test_a_format_holds_only_the_content(text_driver):
    expected = gemma(tools=[], content_format='{"type": "json_schema", "json_schema": {"type": "integer"}}')
    texts = ["7", f"{OPEN}hm{CLOSE}7", f"{OPEN}hm{CLOSE}seven", "<think>hm</think>7"]
    assert allows(text_driver, expected, *texts) == [True, True, False, False]
