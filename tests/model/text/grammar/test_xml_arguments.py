"""Arguments in XML or in Gemma's notation are still valid once the reply's parser has made JSON of them."""

import random

import pytest
from grammar_driver import RefusedError, assert_valid, following
from replies import QUOTE, Dialect, expectation, parse_pieces, tool, write_calls
from test_generated_schemas import SEEDS, SchemaMaker
from text_driver import TextDriver

# The style of each dialect, and the text that its arguments follow.
STYLES = {
    Dialect.QWEN3_CODER: ("qwen_xml", "<function=f>\n"),
    Dialect.GLM: ("glm_xml", "<tool_call>f"),
    Dialect.DEEPSEEK_V4: ("deepseek_xml", 'name="f">'),
    Dialect.GEMMA4: ("gemma", "call:f"),
}
ENDS = ["\n</parameter>\n", "</arg_key>", "</arg_value>", "</｜DSML｜parameter>", '" string="', ">\n"]
TRAPS = [
    "null",
    "true",
    "None",
    "True",
    "[]",
    "{}",
    '"a"',
    " 1",
    "</function>",
    "</tool_call>",
    "<parameter=",
    "</think>",
]
GEMMA_HINTS = [QUOTE] * 8 + ["<tool_call|>", "<|channel>", '<|"', "None", " "]


@pytest.fixture
def parser():
    driver = TextDriver()
    yield driver
    driver.close()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dialect", STYLES, ids=lambda dialect: dialect.name)
def test_parsed_arguments_validate(grammars, parser, dialect, seed):
    style, opening = STYLES[dialect]
    maker = SchemaMaker(random.Random(seed))
    is_gemma = dialect == Dialect.GEMMA4
    hints = GEMMA_HINTS if is_gemma else 2 * ENDS + TRAPS
    judged = 0
    for _ in range(10):
        schema = {"type": "object", "$defs": maker.document()["$defs"]} | maker.object(1)
        try:
            bodies = grammars.walks(following(schema, style=style), 8, seed, hints=hints)
        except RefusedError:
            continue
        expected = expectation(dialect, tools=[tool("f", schema, strict=True)], required=True)
        for body in bodies:
            text = write_calls(dialect, ("f", {})).replace(opening + "{}" * is_gemma, opening + body)
            calls = parse_pieces(parser, expected, [text]).calls
            assert len(calls) == 1, text
            assert_valid(schema, [calls[0][1]])
            judged += 1
    assert judged > 10
