"""gpt-oss's replies: what the parser makes of their messages, and what the grammar allows."""

import json
from random import Random

import pytest
from replies import (
    CITY,
    Dialect,
    Reasoning,
    ReasoningDialect,
    Reply,
    allows,
    expectation,
    parse,
    parse_pieces,
    tool,
)

MARKERS = [f"<|{name}|>" for name in ("start", "channel", "constrain", "message", "end", "call", "return")]
NEXT = "<|end|><|start|>assistant"
ANALYSIS, COMMENTARY, FINAL = (
    f"<|channel|>{name}<|message|>" for name in ("analysis", "commentary", "final")
)
THOUGHT = f"{ANALYSIS}hm{NEXT}"
CALL_HEADERS = [
    "<|channel|>commentary to=functions.weather <|constrain|>json<|message|>",
    "<|channel|>commentary to=functions.weather<|constrain|>json<|message|>",
    "<|channel|>commentary to=functions.weather json<|message|>",
    "<|channel|>analysis to=functions.weather<|message|>",
    " to=functions.weather<|channel|>commentary json<|message|>",
    " to=functions.weather<|channel|>commentary <|constrain|>json<|message|>",
]
OSLO = ("weather", '{"city": "Oslo"}')
CALL = CALL_HEADERS[0] + OSLO[1]
TEXT_FORMAT = '{"type": "json_schema", "json_schema": {"type": "string"}}'


def harmony(reasoning=Reasoning.MAY_OPEN, dialect=Dialect.HARMONY, **changes):
    return expectation(dialect, reasoning_dialect=ReasoningDialect.HARMONY, reasoning=reasoning, **changes)


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        (f"{THOUGHT}{FINAL}a <| b ", Reply("hm", "a <| b ")),
        (f"{FINAL}Yes.<|return|>", Reply("", "Yes.")),
        (f"{THOUGHT}{ANALYSIS} so\n{NEXT}{COMMENTARY}Well.{NEXT}{FINAL}Yes.", Reply("hm\nso", "Well.\nYes.")),
        (f"{THOUGHT}{COMMENTARY}I will look.{NEXT}{CALL}", Reply("hm", "I will look.", [OSLO])),
        (f"{CALL}<|call|><|start|>assistant{CALL}\n<|call|>", Reply(calls=[OSLO, OSLO])),
        (" to=functions.weather_map<|message|><|call|>", Reply(calls=[("weather_map", "{}")])),
        (f"{THOUGHT}<|channel|>final <|constrain|>json<|message|>[1]", Reply("hm", "[1]")),
        ("<|channel|>analysis to=python code<|message|>print(1)", Reply("print(1)")),
        ("<|channel|>commentary to=functions.weathers<|message|>{}", Reply("", "{}")),
        (f"{ANALYSIS}No end.{FINAL}Yes.", Reply("No end.", "Yes.")),
        (f"{THOUGHT}<|channel|>final No marker.", Reply("hm", "No marker.")),
        ("No header.", Reply("", "No header.")),
    ],
)
def test_messages(text_driver, text, reply):
    assert parse(text_driver, harmony(), text) == reply


@pytest.mark.parametrize("header", CALL_HEADERS)
def test_each_header_of_a_call(text_driver, header):
    for text in [header + OSLO[1], THOUGHT + header + OSLO[1]]:
        assert parse(text_driver, harmony(), text).calls == [OSLO]
        assert allows(text_driver, harmony(), text, text.replace("weather", "NAME")) == [True, False]


def test_a_marker_stays_where_it_is_data(text_driver):
    text = json.dumps("".join(MARKERS))
    assert parse(text_driver, harmony(), CALL.replace('"Oslo"', text)).calls == [
        ("weather", f'{{"city": {text}}}')
    ]
    assert parse(text_driver, harmony(content_format=TEXT_FORMAT), THOUGHT + FINAL + text) == Reply(
        "hm", text
    )


def test_a_reply_goes_on_in_the_message_that_the_prompt_began(text_driver):
    assert parse(text_driver, harmony(Reasoning.OPEN, continues=True), f" so{NEXT}{FINAL}b") == Reply(
        " so", "b"
    )
    assert parse(text_driver, harmony(Reasoning.OVER, continues=True), " to=b") == Reply("", " to=b")
    assert allows(text_driver, harmony(Reasoning.OPEN), f"so{NEXT}{CALL}", CALL) == [True, False]
    assert allows(text_driver, harmony(Reasoning.OVER, required=True), NEXT + CALL, "b") == [True, False]


def test_each_part_streams(text_driver):
    pieces = [ANALYSIS, "a", NEXT, COMMENTARY + "b", NEXT + CALL[:-5], "s"]
    deltas = text_driver.call("parse_reply", pieces=pieces, **harmony())
    assert [delta[:4] for delta in deltas[:-1]] == [
        ["", "", [], True],
        ["a", "", [], True],
        ["", "", [], False],
        ["", "b", [], False],
        ["", "", [[0, "weather", '{"city": "O']], False],
        ["", "", [[0, "", "s"]], False],
    ]


def test_a_reply_cut_anywhere_shows_no_header_and_no_half_call(text_driver):
    whole = THOUGHT + CALL
    for length in range(len(whole)):
        held = parse_pieces(text_driver, harmony(streams=False, is_cut=True), [whole[:length]])
        streamed = parse_pieces(text_driver, harmony(is_cut=True), [whole[:length]])
        assert not held.calls
        assert streamed.is_broken or not streamed.calls
        # A marker is one token, so no reply ends inside one.
        if whole[:length].count("<") == whole[:length].count(">"):
            assert held.content == whole[len(THOUGHT + CALL_HEADERS[0]) : length].rstrip()


@pytest.mark.parametrize("arguments", ["[1]", "city=Oslo", '{"a": 1} and', '{"a": [1'])
def test_arguments_that_are_no_object_make_no_call(text_driver, arguments):
    text = f"{CALL_HEADERS[0]}{arguments}<|call|>"
    assert parse(text_driver, harmony(streams=False), text) == Reply(content=arguments, is_broken=True)
    assert parse(text_driver, harmony(), text).is_broken


def test_any_split_gives_the_same_and_no_marker_is_text(text_driver):
    random = Random(1)
    parts = [
        *MARKERS,
        *CALL_HEADERS[:2],
        ANALYSIS,
        FINAL,
        NEXT,
        CALL,
        "{}",
        '{"',
        "final",
        " to=now",
        "é",
        " ",
        "\n",
    ]
    calls = 0
    for _ in range(1000):
        expected = harmony(random.choice(list(Reasoning)), streams=random.random() < 0.5)
        pieces = random.choices(parts, k=random.randint(0, 10))
        reply = parse(text_driver, expected, "".join(pieces))
        assert parse_pieces(text_driver, expected, pieces) == reply, pieces
        assert not any(marker in reply.content + reply.reasoning for marker in MARKERS), pieces
        if not (reply.is_broken and expected["streams"]):
            assert all(isinstance(json.loads(arguments), dict) for _, arguments in reply.calls), pieces
        calls += len(reply.calls)
    assert calls > 100


@pytest.mark.parametrize(
    ("changes", "wanted"),
    [
        ({}, {"text", "json", "call", "loose call", "preamble"}),
        ({"tools": [tool("weather", CITY, strict=True)]}, {"text", "json", "call", "preamble"}),
        ({"required": True}, {"call"}),
        ({"required": True, "dialect": Dialect.NONE}, {"call"}),
        ({"content_format": TEXT_FORMAT}, {"json", "call", "loose call"}),
        ({"content_format": TEXT_FORMAT, "tools": []}, {"json"}),
    ],
)
def test_what_the_grammar_allows(text_driver, changes, wanted):
    endings = {
        "text": FINAL + "Yes.",
        "json": '<|channel|>final <|constrain|>json<|message|>"Yes."',
        "call": CALL,
        "loose call": CALL.replace('"Oslo"', "7"),
        "preamble": f"{COMMENTARY}I will look.{NEXT}{CALL}",
        "half a call": CALL[:-1],
        "a call within a message": f"{ANALYSIS}so{CALL}",
        "only reasoning": ANALYSIS + "so",
        "no header": '"Yes."',
    }
    for start in ["", THOUGHT * 2]:
        verdicts = allows(text_driver, harmony(**changes), *[start + text for text in endings.values()])
        assert {name for name, verdict in zip(endings, verdicts, strict=True) if verdict} == wanted


def test_many_tools_and_a_long_reply_fit_in_a_real_vocabulary(text_driver, smollm2_text_folder):
    tools = [tool(f"search_{index}", CITY, strict=index % 4 == 0) for index in range(128)]
    prose = 'If a < b, write <|b|> or {"b": "你好"}.\n' * 10
    texts = [
        ANALYSIS + prose + NEXT + CALL.replace("weather", f"search_{index}") for index in (124, 127, 128)
    ]
    settings = {"folder": str(smollm2_text_folder), "end_token": 2, "with_every_mask": True}
    verdicts = text_driver.call("grammar_allows", texts=texts, **settings, **harmony(tools=tools))
    assert verdicts == [True, True, False]
