"""gpt-oss and Gemma 4, whose markers are special tokens, as the official client sees them."""

import json
from pathlib import Path

import pytest
from scripted import FOLDER, HELLO
from test_http_tools import WEATHER, ask
from tokenizers import Tokenizer

TEMPLATES = Path(__file__).parents[2] / "model/text/templates"
SPECIALS = [f"<|{name}|>" for name in ("start", "channel", "constrain", "message", "end", "call", "return")]
SPECIALS += ["<|channel>", "<channel|>", '<|"|>', "<|tool_call>", "<tool_call|>", "<|tool_response>"]
SPECIALS += ["<turn|>", "<pad>"]
ANALYSIS = "<|channel|>analysis<|message|>Hm.<|end|>"
FAMILIES = {
    "gpt_oss": {
        "template": "harmony",
        "thought": ANALYSIS + "<|start|>assistant",
        "answer": "<|channel|>final<|message|>7<|return|>",
        "call": "<|channel|>commentary to=functions.weather <|constrain|>json<|message|>"
        '{"city": "Oslo"}<|call|>',
    },
    "gemma4": {
        "template": "gemma",
        "thought": "<|channel>thought\nHm.\n<channel|>",
        "answer": "7<turn|>",
        "call": '<|tool_call>call:weather{city:<|"|>Oslo<|"|>}<tool_call|><|tool_response>',
    },
}


class Family:
    """A server for a folder that names no end token."""

    def __init__(self, start_server, folder, model_type, **settings):
        self.texts = FAMILIES[model_type]
        file = json.loads((FOLDER / "tokenizer.json").read_bytes())
        like = file["added_tokens"][0]
        file["added_tokens"] += [like | {"id": id, "content": text} for id, text in enumerate(SPECIALS, 512)]
        (folder / "tokenizer.json").write_text(json.dumps(file))
        (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        self.server = start_server(
            folder=str(folder),
            vocab_size=512 + len(SPECIALS),
            chat_template=str(TEMPLATES / f"{self.texts['template']}.jinja"),
            chat_template_kwargs='{"enable_thinking": true}',
            **settings,
        )

    def reply_with(self, text, outcome="end_token"):
        self.server.answer_with(self.tokenizer.encode(text.format(**self.texts)).ids, outcome)

    def last_prompt(self):
        return self.tokenizer.decode(self.server.submitted()[-1]["prompt"], skip_special_tokens=False)


@pytest.fixture(params=FAMILIES)
def family(request, start_server, tmp_path):
    return Family(start_server, tmp_path, request.param)


@pytest.fixture
def gpt_oss(start_server, tmp_path):
    return Family(start_server, tmp_path, "gpt_oss")


def test_reasoning_and_then_an_answer(family):
    family.reply_with("{thought}{answer}")
    integer = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "integer"}}}
    for stream in (False, True):
        for options in [{}, {"tools": [WEATHER]}, {"extra_body": {"response_format": integer}}]:
            answer = ask(family.server, stream, **options)
            (choice,) = answer.choices
            assert (choice.message.reasoning_content, choice.message.content) == ("Hm.", "7")
            assert choice.finish_reason == "stop"
            assert answer.usage.completion_tokens_details.reasoning_tokens > 0


def test_reasoning_and_then_a_call(family):
    family.reply_with("{thought}{call}")
    for stream in (False, True):
        for tool_choice in ("auto", "required"):
            (choice,) = ask(family.server, stream, tools=[WEATHER], tool_choice=tool_choice).choices
            (call,) = choice.message.tool_calls
            assert (choice.finish_reason, choice.message.reasoning_content) == ("tool_calls", "Hm.")
            assert (call.function.name, call.function.arguments) == ("weather", '{"city": "Oslo"}')
            assert not choice.message.content

    result = {"role": "tool", "tool_call_id": call.id, "content": "sleet"}
    ask(family.server, False, tools=[WEATHER], messages=[*HELLO, choice.message.model_dump(), result])
    prompt = family.last_prompt()
    assert prompt.index("Hm.") < prompt.index("Oslo") < prompt.index("sleet")


def test_a_call_that_is_cut_short_is_none(family):
    call = family.texts["call"]
    family.reply_with(call[: call.index("lo")].replace("{", "{{"), "length")
    (choice,) = ask(family.server, False, tools=[WEATHER]).choices
    assert (choice.finish_reason, choice.message.tool_calls) == ("length", None)
    assert choice.message.content.endswith("Os") and "<|" not in choice.message.content


def test_special_tokens_that_are_no_markers_are_still_skipped(family):
    family.reply_with("{thought}" + family.texts["answer"].replace("7", "7<pad>8"))
    assert ask(family.server, False).choices[0].message.content == "78"
    kept = ask(family.server, False, extra_body={"skip_special_tokens": False})
    assert kept.choices[0].message.content == "7<pad>8"


def test_gpt_oss_gets_an_effort_that_it_knows(gpt_oss):
    gpt_oss.reply_with("{answer}")
    for asked, shown in [
        (None, "medium"),
        ("none", "low"),
        ("minimal", "low"),
        ("high", "high"),
        ("max", "high"),
    ]:
        ask(gpt_oss.server, False, reasoning_effort=asked)
        assert f"Effort: {shown}." in gpt_oss.last_prompt()


def test_analysis_that_stays_in_the_content_can_be_sent_back(start_server, tmp_path):
    gpt_oss = Family(start_server, tmp_path, "gpt_oss", reasoning_parser="none")
    gpt_oss.reply_with("{thought}{answer}")
    content = ask(gpt_oss.server, False).choices[0].message.content
    assert content == ANALYSIS + "7"
    ask(gpt_oss.server, False, messages=[*HELLO, {"role": "assistant", "content": content}, *HELLO])
    assert f"{ANALYSIS}<|start|>assistant<|channel|>final<|message|>7<|end|>" in gpt_oss.last_prompt()
