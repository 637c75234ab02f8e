"""Writes replies as each family of models does, and has the driver parse them."""

import dataclasses
import enum
import json
import re

from paths import FIXTURES


class Dialect(enum.IntEnum):
    NONE = 0
    QWEN = 1
    LLAMA3 = 2
    DEEPSEEK_V3 = 3
    DEEPSEEK_V31 = 4
    DEEPSEEK_V4 = 5
    DEEPSEEK_V32 = 6
    QWEN3_CODER = 7
    GLM = 8
    GEMMA4 = 9
    HARMONY = 10


class ReasoningDialect(enum.IntEnum):
    NONE = 0
    THINK = 1
    GEMMA4 = 2
    HARMONY = 3


class Reasoning(enum.IntEnum):
    OVER = 0
    MAY_OPEN = 1
    OPEN = 2


# Those that mark their calls within one text. test_harmony.py has the other.
DIALECTS = [dialect for dialect in Dialect if dialect not in (Dialect.NONE, Dialect.HARMONY)]
QUOTE = '<|"|>'
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
CALLS_BEGIN, CALLS_END = "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"
CALL_BEGIN, SEPARATOR, CALL_END = "<｜tool▁call▁begin｜>", "<｜tool▁sep｜>", "<｜tool▁call▁end｜>"


@dataclasses.dataclass
class Reply:
    reasoning: str = ""
    content: str = ""
    calls: list = dataclasses.field(default_factory=list)  # Pairs of a name and the text of the arguments.
    is_broken: bool = False


def tool(name, schema=None, strict=False):
    return {"name": name, "parameters": "" if schema is None else json.dumps(schema), "strict": strict}


def expectation(dialect, **changes):
    return {
        "dialect": dialect,
        "reasoning_dialect": ReasoningDialect.THINK,
        "reasoning": Reasoning.OVER,
        "tools": [tool("weather", CITY), tool("weather_map"), tool("now")],
        "required": False,
        "parallel": True,
        "content_format": "",
        **changes,
    }


def parse_pieces(driver, expected, pieces):
    reply = Reply()
    for reasoning, content, calls, _, is_broken in driver.call("parse_reply", pieces=pieces, **expected):
        reply.is_broken = is_broken
        reply.reasoning += reasoning
        reply.content += content
        for index, name, arguments in calls:
            if name:
                reply.calls.append((name, ""))
            assert index == len(reply.calls) - 1
            reply.calls[index] = (reply.calls[index][0], reply.calls[index][1] + arguments)
    return reply


def parse(driver, expected, text):
    """Also checks that a character at a time gives the same."""
    reply = parse_pieces(driver, expected, [text])
    assert parse_pieces(driver, expected, list(text)) == reply, text
    return reply


def allows(driver, expected, *texts):
    """For each text, whether the grammar lets a reply be just that."""
    return driver.call("grammar_allows", folder=str(FIXTURES / "llama"), end_token=1, texts=texts, **expected)


def as_content(dialect, text):
    """What a client gets of a text that makes no call. Gemma's markers are special tokens."""
    return re.sub(r'<\|tool_call>|<tool_call\|>|<\|"\|>', "", text) if dialect == Dialect.GEMMA4 else text


def to_json(value):
    return json.dumps(value, ensure_ascii=False)


def dsml_parameter(key, value):
    is_text = isinstance(value, str)
    head = f'<｜DSML｜parameter name="{key}" string="{to_json(is_text)}">'
    return f"{head}{value if is_text else to_json(value)}</｜DSML｜parameter>"


def gemma_value(value):
    if isinstance(value, str):
        return QUOTE + value + QUOTE
    if isinstance(value, list):
        return f"[{','.join(map(gemma_value, value))}]"
    if not isinstance(value, dict):
        return to_json(value)
    members = [
        f"{key if re.fullmatch('[-a-zé]+( [a-z]+)*', key) else gemma_value(key)}:{gemma_value(item)}"
        for key, item in value.items()
    ]
    return f"{{{','.join(members)}}}"


def write_call(dialect, name, arguments):
    if dialect == Dialect.GEMMA4:
        return f"<|tool_call>call:{name}{gemma_value(arguments)}<tool_call|>"
    if dialect == Dialect.QWEN:
        return f"<tool_call>\n{to_json({'name': name, 'arguments': arguments})}\n</tool_call>"
    if dialect == Dialect.LLAMA3:
        return to_json({"name": name, "parameters": arguments})
    if dialect == Dialect.DEEPSEEK_V3:
        return f"{CALL_BEGIN}function{SEPARATOR}{name}\n```json\n{to_json(arguments)}\n```{CALL_END}"
    if dialect == Dialect.DEEPSEEK_V31:
        return f"{CALL_BEGIN}{name}{SEPARATOR}{to_json(arguments)}{CALL_END}"
    texts = {key: value if isinstance(value, str) else to_json(value) for key, value in arguments.items()}
    if dialect == Dialect.QWEN3_CODER:
        body = "".join(f"<parameter={key}>\n{text}\n</parameter>\n" for key, text in texts.items())
        return f"<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>"
    if dialect == Dialect.GLM:
        body = "".join(
            f"<arg_key>{key}</arg_key><arg_value>{text}</arg_value>" for key, text in texts.items()
        )
        return f"<tool_call>{name}{body}</tool_call>"
    parameters = "\n".join(dsml_parameter(key, value) for key, value in arguments.items())
    return f'<｜DSML｜invoke name="{name}">\n{parameters}\n</｜DSML｜invoke>'


def write_calls(dialect, *calls):
    start, separator, end = {
        Dialect.QWEN: ("\n", "\n", ""),
        Dialect.LLAMA3: ("<|python_tag|>", "; ", ""),
        Dialect.DEEPSEEK_V3: (CALLS_BEGIN, "\n", CALLS_END),
        Dialect.DEEPSEEK_V31: (CALLS_BEGIN, "", CALLS_END),
        Dialect.DEEPSEEK_V4: ("\n\n<｜DSML｜tool_calls>\n", "\n", "\n</｜DSML｜tool_calls>"),
        Dialect.DEEPSEEK_V32: ("\n\n<｜DSML｜function_calls>\n", "\n", "\n</｜DSML｜function_calls>"),
        Dialect.QWEN3_CODER: ("\n\n", "\n", ""),
        Dialect.GLM: ("", "", ""),
        Dialect.GEMMA4: ("", "", ""),
    }[dialect]
    return start + separator.join(write_call(dialect, *call) for call in calls) + end
