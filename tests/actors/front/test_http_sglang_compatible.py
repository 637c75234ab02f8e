"""What server.sglang_compatible changes, beside what baton does without it."""

import json
import shutil
import urllib.request

import pytest
from scripted import CHAT, COMPLETIONS, FOLDER, GENERATE, HELLO, MODEL, ScriptedServer, chat_prompt, encode

BODIES = {CHAT: {"messages": HELLO}, COMPLETIONS: {"prompt": "Hi"}, GENERATE: {"text": "Hi"}}
PARTS = [{"type": "text", "text": "one"}, {"type": "input_text", "text": "two"}]

both_ways = pytest.mark.parametrize("compatible", [False, True])


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FOLDER, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))


def submitted(server, path, **fields):
    response = server.post(BODIES[path] | fields, path)
    assert response.status == 200, response.read()
    return server.submitted()[-1]


def test_any_model_name_is_served_and_repeated(start_server):
    server = start_server(sglang_compatible=True)
    for path in (CHAT, COMPLETIONS):
        assert json.load(server.post(BODIES[path] | {"model": "gpt-4o"}, path))["model"] == "gpt-4o"
        assert json.load(server.post(BODIES[path], path))["model"] == MODEL
    assert server.post({"prompt": "Hi", "model": "gpt-4o"}, "/tokenize").status == 200


def test_reasoning_effort_is_served_by_a_model_that_does_not_reason(server):
    for fields in [
        {"reasoning_effort": "high"},
        {"reasoning": {"effort": "low"}},
        {"thinking": {"type": "enabled"}},
    ]:
        assert submitted(server, CHAT, **fields)["prompt"] == chat_prompt(("user", "Hello"))


def test_more_than_twenty_logprobs(server):
    assert submitted(server, CHAT, logprobs=True, top_logprobs=128)["top_logprobs"] == 128
    assert submitted(server, COMPLETIONS, logprobs=21)["top_logprobs"] == 21
    assert submitted(server, GENERATE, return_logprob=True, top_logprobs_num=100)["top_logprobs"] == 100
    error = json.load(server.post({"prompt": "Hi", "logprobs": 129}))["error"]
    assert error["message"] == "'logprobs' must be an integer from 0 to 128."


@both_ways
def test_what_only_openai_refuses(start_server, compatible):
    server = start_server(sglang_compatible=compatible)
    for fields in [{"top_logprobs": 2}, {"messages": [{"role": "user"}]}, {"logit_bias": {"5": -1e9}}]:
        assert server.post(BODIES[CHAT] | fields, CHAT).status == (200 if compatible else 400)


@both_ways
def test_the_models_sampling_defaults(start_server, folder, compatible):
    config = {"temperature": 0.5, "top_k": 7, "repetition_penalty": 1.5}
    (folder / "generation_config.json").write_text(json.dumps(config))
    server = start_server(folder=str(folder), sglang_compatible=compatible)
    for path in BODIES:
        seen = submitted(server, path)
        wanted = [1, 0, 1] if compatible and path != CHAT else list(config.values())
        assert [seen[key] for key in config] == wanted
        assert seen["repetition_counts_prompt"] != compatible


@both_ways
def test_do_sample(start_server, folder, compatible):
    (folder / "generation_config.json").write_text('{"temperature": 0.5, "do_sample": false}')
    server = start_server(folder=str(folder), sglang_compatible=compatible)
    assert submitted(server, CHAT)["temperature"] == (0.5 if compatible else 0)


@both_ways
def test_text_parts(start_server, compatible):
    seen = submitted(
        start_server(sglang_compatible=compatible), CHAT, messages=[{"role": "user", "content": PARTS}]
    )
    assert seen["prompt"] == chat_prompt(("user", "one two" if compatible else "onetwo"))


def test_a_template_that_reads_parts_joins_them_itself(start_server, folder):
    source = (
        "{% set c = messages[0].content %}{{ c if c is string else c | map(attribute='text') | join('+') }}"
    )
    (folder / "chat_template.jinja").write_text(source)
    server = start_server(folder=str(folder), sglang_compatible=True)
    assert submitted(server, CHAT, messages=[{"role": "user", "content": PARTS}])["prompt"] == encode(
        "one+two"
    )


@both_ways
def test_a_last_message_of_the_assistants(start_server, compatible):
    messages = [*HELLO, {"role": "assistant", "content": "Hi"}]
    seen = submitted(start_server(sglang_compatible=compatible), CHAT, messages=messages)
    assert seen["prompt"] == chat_prompt(("user", "Hello"), ("user" if compatible else "assistant", "Hi"))


def test_add_bos_token_reaches_all_but_chats(start_server, folder):
    config = json.loads((folder / "tokenizer_config.json").read_text())
    config |= {"tokenizer_class": "LlamaTokenizerFast", "add_bos_token": True}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    server = start_server(folder=str(folder))
    wanted = encode(config["bos_token"] + "Hi")
    assert submitted(server, COMPLETIONS)["prompt"] == submitted(server, GENERATE)["prompt"] == wanted
    assert json.load(server.post({"prompt": "Hi"}, "/tokenize"))["tokens"] == wanted
    assert submitted(server, CHAT)["prompt"] == chat_prompt(("user", "Hello"))


def test_the_configs_template_arguments_give_way_to_the_requests(start_server, folder):
    template = "{{ mood }} {{ 'yes' if thinking or enable_thinking else 'no' }}"
    (folder / "chat_template.jinja").write_text(template)
    server = start_server(folder=str(folder), chat_template_kwargs='{"mood": "calm", "thinking": true}')
    for fields, prompt in [
        ({}, "calm yes"),
        ({"chat_template_kwargs": {"mood": "glad"}}, "glad yes"),
        ({"chat_template_kwargs": {"enable_thinking": False}}, "calm no"),
        ({"reasoning_effort": "none"}, "calm no"),
        ({"chat_template_kwargs": {"thinking": None, "mood": None}}, "calm yes"),
    ]:
        assert submitted(server, CHAT, **fields)["prompt"] == encode(prompt)


def test_a_switch_of_another_name_turns_the_configs_too(start_server, folder):
    (folder / "chat_template.jinja").write_text("{{ 'no' if enable_thinking is false else 'yes' }}")
    server = start_server(folder=str(folder), chat_template_kwargs='{"enable_thinking": false}')
    for arguments, prompt in [
        ({"thinking": False}, "no"),
        ({"thinking_mode": "chat"}, "no"),
        ({"thinking": True}, "yes"),
    ]:
        assert submitted(server, CHAT, chat_template_kwargs=arguments)["prompt"] == encode(prompt)


def test_a_preferred_length_gives_way_to_the_context_and_shows_in_model_info(start_server):
    server = start_server(preferred_sampling_params='{"max_new_tokens": 100000}')
    assert submitted(server, GENERATE)["max_new_tokens"] == 1000 - len(encode("Hi"))
    with urllib.request.urlopen(server.url + "/model_info") as response:
        assert json.load(response)["preferred_sampling_params"] == {"max_new_tokens": 100000}


def test_preferred_sampling_params_fill_in_generate_alone(start_server):
    server = start_server(preferred_sampling_params='{"temperature": 0.5, "max_new_tokens": 7}')
    usual = submitted(server, GENERATE)
    assert (usual["temperature"], usual["max_new_tokens"]) == (0.5, 7)
    own = submitted(server, GENERATE, sampling_params={"temperature": 0.25})
    assert (own["temperature"], own["max_new_tokens"]) == (0.25, 7)
    assert submitted(server, COMPLETIONS)["max_new_tokens"] != 7


@pytest.mark.parametrize(
    ("key", "value", "field"),
    [
        ("preferred_sampling_params", '{"top_p": 2}', "top_p"),
        ("chat_template_kwargs", '{"mood": "odd"}', "No such mood"),
    ],
)
def test_a_default_that_no_request_could_use_stops_the_start(tmp_path, folder, key, value, field):
    (folder / "chat_template.jinja").write_text(
        "{% if mood %}{{ raise_exception('No such mood') }}{% endif %}"
    )
    server = ScriptedServer(tmp_path / "server.log", folder=str(folder), **{key: value})
    server.close()
    assert server.process.returncode == 1
    assert f"model.{key}" in server.log() and field in server.log()
