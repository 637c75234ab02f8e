"""Tools, calls and results reach the prompt whatever the template, in a form that the parser reads back."""

import json
from pathlib import Path

import pytest
from replies import (
    Dialect,
    Reasoning,
    ReasoningDialect,
    Reply,
    expectation,
    parse,
    to_json,
    tool,
    write_calls,
)
from text_driver import RefusedError

TEMPLATES = Path(__file__).parent / "templates"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER = {"type": "function", "function": {"name": "weather", "description": "Für 1", "parameters": SCHEMA}}
CALLS = [("weather", {"city": "Köln", "days": [1, 2]}), ("weather", {"city": "Oslo"})]
QUESTION = {"role": "user", "content": "Rain?"}
EXCHANGE = [
    QUESTION,
    {
        "role": "assistant",
        "content": "",
        "tool_calls": [
            {"id": f"call{index}", "type": "function", "function": {"name": name, "arguments": arguments}}
            for index, (name, arguments) in enumerate(CALLS)
        ],
    },
    {"role": "tool", "tool_call_id": "call1", "content": "wet"},
    {"role": "tool", "tool_call_id": "call0", "content": "dry"},
]


@pytest.fixture
def load(text_driver, tmp_path):
    (tmp_path / "tokenizer_config.json").write_text('{"bos_token": "", "eos_token": ""}')

    def load_file(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        assert text_driver.call("load_template", folder=str(tmp_path))

    return load_file


def read_template(name):
    return (TEMPLATES / f"{name}.jinja").read_text(encoding="utf-8")


def render(driver, messages, **variables):
    return driver.call("render", variables={"messages": messages, "add_generation_prompt": True, **variables})


def describe(driver, prompt=""):
    return driver.call("describe_template", prompt=prompt)


def assert_its_example_is_a_call(driver, prompt, dialect):
    assert describe(driver)["dialect"] == dialect
    filled = prompt.replace("NAME", "weather").replace("ARGUMENTS", '{"city": "Rom"}')
    reply = parse(driver, expectation(dialect, tools=[tool("weather")]), filled)
    assert reply.calls == [("weather", '{"city": "Rom"}')]


def test_smollm2_is_taught_qwens_calls(text_driver, smollm2_text_folder):
    text_driver.call("load_template", folder=str(smollm2_text_folder))
    system = {"role": "system", "content": "Be brief."}
    preamble, rest = render(text_driver, [system, *EXCHANGE], tools=[WEATHER]).split("<|im_end|>\n", 1)
    assert preamble.startswith("<|im_start|>system\nBe brief.\n\n")
    assert f"<tools>\n{to_json(WEATHER)}\n</tools>" in preamble
    assert_its_example_is_a_call(text_driver, preamble, Dialect.QWEN)
    assert rest == (
        f"<|im_start|>user\nRain?<|im_end|>\n<|im_start|>assistant{write_calls(Dialect.QWEN, *CALLS)}"
        "<|im_end|>\n<|im_start|>user\n<tool_response>\nwet\n</tool_response>\n"
        "<tool_response>\ndry\n</tool_response><|im_end|>\n<|im_start|>assistant\n"
    )
    assert render(text_driver, [system, *EXCHANGE]).endswith("Be brief.<|im_end|>\n" + rest)
    assert render(text_driver, [QUESTION], tools=[]) == render(text_driver, [QUESTION])


def test_results_keep_the_roles_alternating(text_driver, load):
    load("chat_template.jinja", read_template("turns"))
    prompt = render(text_driver, EXCHANGE, tools=[WEATHER])
    assert prompt.startswith("Q: (rules: You can call")
    assert prompt.count("Q: ") == 2


@pytest.mark.parametrize("on_system", ["", "{{ raise_exception('No system role') }}"])
def test_without_a_system_role_the_first_message_has_the_tools(text_driver, load, on_system):
    body = "{% if m.role == 'system' %}" + on_system + "{% else %}[{{ m.content }}]{% endif %}"
    load("chat_template.jinja", "{% for m in messages %}" + body + "{% endfor %}")
    prompt = render(text_driver, [QUESTION], tools=[WEATHER])
    assert to_json(WEATHER) in prompt
    assert prompt.endswith("</tool_call>\n\nRain?]")


@pytest.mark.parametrize("dialect", [Dialect.DEEPSEEK_V3, Dialect.DEEPSEEK_V31], ids=["V3", "V3.1"])
def test_deepseek_v3_gets_a_preamble_and_arguments_as_text(text_driver, load, dialect):
    source = read_template("deepseek")
    if dialect == Dialect.DEEPSEEK_V3:
        source = source.replace(
            'call.function.name + "<｜tool▁sep｜>"', "opening ~ call.function.name ~ fence"
        )
        source = source.replace("}}<｜tool▁call▁end｜>", "}}\n```<｜tool▁call▁end｜>")
        source = "{% set opening, fence = 'function<｜tool▁sep｜>', '\n```json\n' %}" + source
    load("chat_template.jinja", source)
    preamble, rest = render(text_driver, EXCHANGE, tools=[WEATHER]).split("<｜User｜>Rain?<｜Assistant｜>")
    assert f"### weather\nDescription: Für 1\n\nParameters: {to_json(SCHEMA)}\n" in preamble
    assert_its_example_is_a_call(text_driver, preamble, dialect)
    calls, *results = rest.split("<｜tool▁output▁begin｜>")
    written = [(name, to_json(arguments)) for name, arguments in CALLS]
    assert parse(text_driver, expectation(dialect), calls) == Reply(calls=written)
    assert len(results) == 2


def test_deepseek_v4_with_tools(text_driver, load):
    load("config.json", '{"model_type": "deepseek_v4"}')
    messages = [QUESTION, {**EXCHANGE[1], "reasoning_content": "hm"}, *EXCHANGE[2:], QUESTION]
    prompt = render(text_driver, messages, tools=[WEATHER], thinking=True)
    preamble, rest = prompt.split("<｜User｜>", 1)
    assert preamble.startswith("<｜begin▁of▁sentence｜>\n\n## Tools\n\n")
    assert f"Schemas\n\n{to_json(WEATHER['function'])}\n\nYou MUST" in preamble
    assert preamble.endswith("to invoke tool calls.\n")
    assert rest == (
        f"Rain?<｜Assistant｜><think>hm</think>{write_calls(Dialect.DEEPSEEK_V4, *CALLS)}"
        "<｜end▁of▁sentence｜><｜User｜><tool_result>dry</tool_result>\n\n<tool_result>wet</tool_result>"
        "\n\nRain?<｜Assistant｜><think>"
    )
    wanted = {
        "dialect": Dialect.DEEPSEEK_V4,
        "reasoning_dialect": ReasoningDialect.THINK,
        "reasoning": Reasoning.OPEN,
    }
    assert describe(text_driver, prompt) == wanted


@pytest.mark.parametrize(
    ("config", "starts"),
    [
        ({}, ["<｜User｜>", "<｜User｜>", "Reasoning Effort: Absolute"]),
        ({"dspark_block_size": 5}, ["<｜User｜>", "Reasoning Effort: Absolute", "Reasoning Effort: Beyond"]),
    ],
    ids=["first release", "0731"],
)
def test_deepseek_v4_reasoning_effort(text_driver, load, config, starts):
    load("config.json", json.dumps({"model_type": "deepseek_v4", **config}))
    for effort, start in zip(["low", "high", "max"], starts, strict=True):
        prompt = render(text_driver, [QUESTION], thinking=True, reasoning_effort=effort)
        assert prompt.startswith("<｜begin▁of▁sentence｜>" + start)
    assert render(text_driver, [QUESTION], reasoning_effort="max") == render(text_driver, [QUESTION])
    with pytest.raises(RefusedError, match="reasoning_effort must be one of"):
        render(text_driver, [QUESTION], reasoning_effort="deep")


def test_deepseek_v32_with_tools(text_driver, load):
    load("config.json", '{"model_type": "deepseek_v32"}')
    messages = [QUESTION, {**EXCHANGE[1], "reasoning_content": "hm"}, *EXCHANGE[2:]]
    prompt = render(text_driver, messages, tools=[WEATHER], thinking=True)
    preamble, rest = prompt.split("<｜User｜>")
    assert preamble.startswith("<｜begin▁of▁sentence｜>\n\n## Tools\n\n")
    assert preamble.endswith(f"<functions>\n{to_json(WEATHER['function'])}\n</functions>\n")
    exchange = (
        f"</think>{write_calls(Dialect.DEEPSEEK_V32, *CALLS)}<｜end▁of▁sentence｜>\n\n"
        "<function_results>\n<result>dry</result>\n<result>wet</result>\n</function_results>\n\n"
    )
    assert rest == f"Rain?<｜Assistant｜><think>hm{exchange}<think>"
    described = describe(text_driver, prompt)
    assert (described["dialect"], described["reasoning"]) == (Dialect.DEEPSEEK_V32, Reasoning.OPEN)

    later = [*messages, {"role": "assistant", "content": "so</think>No."}, QUESTION]
    assert render(text_driver, later, thinking=True) == (
        f"<｜begin▁of▁sentence｜><｜User｜>Rain?<｜Assistant｜>{exchange}</think>No.<｜end▁of▁sentence｜>"
        "<｜User｜>Rain?<｜Assistant｜><think>"
    )
    assert render(text_driver, [QUESTION]).endswith("Rain?<｜Assistant｜></think>")


def test_gpt_oss_is_shown_all_that_a_client_sends(text_driver, load):
    load("chat_template.jinja", read_template("harmony"))
    rules = [{"role": "system", "content": text} for text in ("Be brief.", "Be kind.")]
    reply = EXCHANGE[1] | {"content": "I will look.", "thinking": "hm"}
    tools = [{"type": "function", "function": {"name": "weather"}}]
    prompt = render(text_driver, [*rules, QUESTION, reply, *EXCHANGE[2:]], tools=tools)
    calls = [
        f"<|start|>assistant to=functions.weather<|channel|>commentary json<|message|>"
        f"{to_json(arguments)}<|call|>"
        f"<|start|>functions.weather to=assistant<|channel|>commentary<|message|>{result}<|end|>"
        for (_, arguments), result in zip(CALLS, ["dry", "wet"], strict=True)
    ]
    assert prompt == (
        "<|start|>system<|message|>Effort: medium. Be brief.\n\nBe kind. weather: ;<|end|>"
        "<|start|>user<|message|>Rain?<|end|><|start|>assistant<|channel|>analysis<|message|>"
        f"hm\n\nI will look.<|end|>{''.join(calls)}<|start|>assistant"
    )


def test_gpt_oss_starts_where_its_last_message_stands(text_driver, load):
    load("chat_template.jinja", read_template("harmony"))
    question = {"role": "user", "content": "<|start|>assistant<|channel|>analysis<|message|>"}
    assert describe(text_driver, render(text_driver, [question]))["reasoning"] == Reasoning.MAY_OPEN
    variables = {"messages": [question, {"role": "assistant", "content": "It", "reasoning_content": "So"}]}
    for field, start in [("content", Reasoning.OVER), ("reasoning_content", Reasoning.OPEN)]:
        prompt = text_driver.call("continue", variables=variables, field=field)
        assert describe(text_driver, prompt)["reasoning"] == start


def test_gpt_oss_takes_no_other_familys_parser(text_driver, load):
    load("chat_template.jinja", read_template("harmony"))
    for parsers in [{"tool_call_parser": "qwen"}, {"reasoning_parser": "think"}]:
        with pytest.raises(RefusedError, match='set both to "gpt-oss"'):
            text_driver.call("describe_template", prompt="", **parsers)


@pytest.mark.parametrize(
    ("messages", "thinks", "start"),
    [
        ([QUESTION], True, Reasoning.MAY_OPEN),
        ([QUESTION], False, Reasoning.OVER),
        (EXCHANGE, True, Reasoning.OPEN),
        (EXCHANGE, False, Reasoning.MAY_OPEN),
    ],
)
def test_gemmas_prompt_may_open_or_close_a_thought(text_driver, load, messages, thinks, start):
    load("chat_template.jinja", read_template("gemma"))
    prompt = render(text_driver, messages, tools=[WEATHER], enable_thinking=thinks)
    wanted = {"dialect": Dialect.GEMMA4, "reasoning_dialect": ReasoningDialect.GEMMA4, "reasoning": start}
    assert describe(text_driver, prompt) == wanted


@pytest.mark.parametrize(
    ("markers", "dialect"),
    [
        ("<tool_call>", Dialect.QWEN),
        ("<tool_call><function=", Dialect.QWEN3_CODER),
        ("<tool_call><arg_key>", Dialect.GLM),
        ("｜DSML｜function_calls", Dialect.DEEPSEEK_V32),
        ("<|tool_call>", Dialect.GEMMA4),
        ("<|channel|>final<|message|>", Dialect.HARMONY),
        ("<|start_header_id|>ipython", Dialect.LLAMA3),
        ("", Dialect.NONE),
    ],
)
def test_a_template_that_shows_tools_is_left_alone(text_driver, load, markers, dialect):
    load("chat_template.jinja", markers + "{{ messages | length }}{{ tools | tojson }}")
    assert render(text_driver, [QUESTION], tools=[WEATHER]) == f"{markers}1{to_json([WEATHER])}"
    assert describe(text_driver)["dialect"] == dialect
