"""What a request turns into, and what is refused."""

import json
import shutil

import pytest
from scripted import CHAT, COMPLETIONS, END, FOLDER, HELLO, ScriptedServer, chat_prompt, encode, spell


def generation(server, body, path=COMPLETIONS):
    response = server.post(body, path)
    assert response.status == 200, response.read()
    return server.submitted()[-1]


def refusal(server, body, path=COMPLETIONS, status=400):
    before = len(server.submitted())
    response = server.post(body, path)
    assert response.status == status, body
    assert len(server.submitted()) == before
    return json.load(response)["error"]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FOLDER, tmp_path / "modèle de test")


def test_options_reach_the_cluster(server):
    options = {"temperature": 0.5, "top_p": 0.25, "top_k": 7, "seed": 2**64 - 1, "priority": -3}
    body = {"prompt": "Hi", "max_tokens": 9.0, "logprobs": 3, "ignore_eos": True, "deadline_ms": 60_000}
    seen = generation(server, body | options)
    assert {key: seen[key] for key in options} == options
    assert (seen["max_new_tokens"], seen["top_logprobs"], seen["end_tokens"]) == (9, 3, [])
    assert 0 < seen["deadline_ms"] <= 60_000
    seen = generation(server, {"prompt": "Hi", "top_k": -1, "seed": -(2**63), "temperature": 1e-30})
    assert (seen["top_k"], seen["seed"], seen["temperature"]) == (0, 2**63, 0)


def test_logits_options_reach_the_cluster(server):
    options = {"repetition_penalty": 1.5, "presence_penalty": -0.5, "frequency_penalty": 0.25, "min_p": 0.125}
    options |= {"logit_bias": {"7": -100, "300": 2.5}, "min_tokens": 4, "temperature": 1}
    seen = generation(server, {"prompt": "Hi", "stop_token_ids": [9, 3, 9]} | options)
    assert {key: seen[key] for key in options} == options
    assert seen["end_tokens"] == [END, 3, 9]
    assert "at least 9" in refusal(server, {"prompt": "Hi", "min_tokens": 9, "max_tokens": 8})["message"]


def test_defaults_come_from_the_model_and_null_is_absent(start_server, folder):
    settings = {"do_sample": True, "temperature": 0.5, "top_p": 0.75, "top_k": 20, "eos_token_id": 1}
    (folder / "generation_config.json").write_text(json.dumps(settings))
    server = start_server(folder=str(folder))
    nulls = dict.fromkeys(
        ["model", "temperature", "top_p", "top_k", "seed", "stop", "max_tokens", "n", "tools"]
    )
    seen = generation(server, {"prompt": "Hi"} | nulls)
    assert (seen["temperature"], seen["top_p"], seen["top_k"]) == (0.5, 0.75, 20)
    assert (seen["seed"], seen["top_logprobs"], seen["end_tokens"]) == (None, None, [END])


def test_an_end_token_adds_no_text_even_if_it_is_not_special(start_server, folder):
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": spell("!")}))
    server = start_server(folder=str(folder))
    server.answer_with(spell("a!"), "end_token")
    answer = json.load(server.post({"prompt": "Hi"}))
    assert (answer["choices"][0]["text"], answer["usage"]["completion_tokens"]) == ("a", 2)


def test_forms_of_a_prompt(server):
    tokens = encode("Hello there")
    for prompt in ["Hello there", ["Hello there"], tokens, [tokens]]:
        assert generation(server, {"prompt": prompt})["prompt"] == tokens


def test_forms_of_a_message(server):
    parts = [{"type": "text", "text": "Hel"}, {"type": "text", "text": "lo"}]
    messages = [
        {"role": "developer", "content": "Be brief"},
        {"role": "assistant", "content": None, "tool_calls": []},
        {"role": "user", "content": parts, "name": "ada"},
    ]
    expected = chat_prompt(("system", "Be brief"), ("assistant", ""), ("user", "Hello"))
    assert generation(server, {"messages": messages}, CHAT)["prompt"] == expected


def test_template_arguments_and_errors(start_server, folder):
    template = "{% if not mood %}{{ raise_exception('Give a mood') }}{% endif %}{{ mood }}"
    (folder / "chat_template.jinja").write_text(template)
    server = start_server(folder=str(folder))
    body = {"messages": HELLO, "chat_template_kwargs": {"mood": "calm"}}
    assert generation(server, body, CHAT)["prompt"] == encode("calm")
    assert "Give a mood" in refusal(server, {"messages": HELLO}, CHAT)["message"]


def test_a_model_without_a_template_only_completes(start_server, folder):
    (folder / "tokenizer_config.json").write_text("{}")
    server = start_server(folder=str(folder))
    assert refusal(server, {"messages": HELLO}, CHAT)["code"] == "no_chat_template"
    assert generation(server, {"prompt": "Hi"})["prompt"] == encode("Hi")


def test_a_missing_tokenizer_is_named(tmp_path):
    server = ScriptedServer(tmp_path / "log", folder=str(tmp_path))
    server.close()
    assert server.process.returncode == 1
    assert "tokenizer.json" in server.log()


def test_bytes_that_are_not_text_never_fail_a_request(server):
    seen = generation(server, b'\xef\xbb\xbf{"prompt": "a\\ud83d b\xe9"}')
    assert seen["prompt"] == encode("a\ufffd b\ufffd")


def test_lengths(server):
    def room(body, path=COMPLETIONS):
        return generation(server, body, path)["max_new_tokens"]

    assert room({"prompt": "Hi"}) == 16
    assert room({"messages": HELLO}, CHAT) == 1000 - len(chat_prompt(("user", "Hello")))
    assert room({"messages": HELLO, "max_tokens": 3, "max_completion_tokens": 4}, CHAT) == 4
    assert room({"prompt": [5] * 900, "max_tokens": 100}) == 100
    for body, figures in [
        ({"prompt": [5] * 900, "max_tokens": 101}, ["900", "101", "1000"]),
        ({"prompt": [5] * 901}, ["901 tokens", "900"]),
        ({"prompt": "~" * 901}, ["901 tokens", "900"]),
        ({"prompt": "~" * 2_000_000}, ["2000000 bytes", "900"]),
    ]:
        error = refusal(server, body)
        assert error["code"] == "context_length_exceeded"
        assert all(figure in error["message"] for figure in figures), error


def test_a_prompt_must_leave_room_for_one_token(start_server):
    server = start_server(max_prompt_tokens=1000)
    assert generation(server, {"prompt": [5] * 999})["max_new_tokens"] == 1
    assert refusal(server, {"prompt": [5] * 1000})["code"] == "context_length_exceeded"


BAD_VALUES = {
    "prompt": [
        None,
        "",
        [],
        [[]],
        [""],
        5,
        {},
        [-1],
        [512],
        [1.5],
        [1, "a"],
        [2**32 + 5],
        ["a", 5],
        ["a"] * 1025,
        [None],
    ],
    "max_tokens": [0, -1, 1.5, "5", True, 2**32 + 5, 10**30],
    "temperature": [-0.1, 1e300, "hot", []],
    "top_p": [-1, 1.01],
    "top_k": [-2, 0.5],
    "seed": [2**64, -(2**63) - 1, 0.5, "1"],
    "stop": [5, [5], [None], {"a": "b"}, ["a"] * 65, "a" * 1025],
    "logprobs": [-1, 129, True],
    "stream": ["yes", 1],
    "stream_options": [True],
    "priority": [2**31, "high"],
    "deadline_ms": [0, 2**63],
    "model": [5],
    "n": [0, 129, "1"],
    "best_of": [2],
    "min_p": [-0.1, 1.1],
    "presence_penalty": [2.5],
    "frequency_penalty": [-2.5],
    "repetition_penalty": [0, 2.5],
    "logit_bias": [[], {"512": 1}, {"-1": 1}, {"": 1}, {"5x": 1}, {"5": 101}, {"5": "1"}],
    "min_tokens": [-1],
    "stop_token_ids": [5, [512]],
    "echo": ["yes"],
    "rid": [5, "a" * 129],
    "suffix": ["the end"],
    "lora_path": ["adapter"],
    "image_data": ["data:,"],
    "tools": [[{"type": "function"}]],
    "response_format": ["json"],
    "json_schema": ["{", "5"],
}


def test_a_bad_or_unsupported_value_is_named(server):
    for field, values in BAD_VALUES.items():
        for value in values:
            error = refusal(server, {"prompt": "Hi", field: value})
            assert error["param"] == field and field in error["message"], (value, error)


def test_a_bad_conversation_is_named(server):
    begun = [*HELLO, {"role": "assistant", "content": "a"}]
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    for change, field in [
        ({"messages": []}, "messages"),
        ({"messages": "Hello"}, "messages"),
        ({"messages": ["Hello"]}, "messages[0]"),
        ({"messages": [{"content": "Hello"}]}, "messages[0].role"),
        ({"messages": [*HELLO, {"role": "judge", "content": "4"}]}, "messages[1].role"),
        ({"messages": [{"role": "user"}]}, "messages[0].content"),
        ({"messages": [{"role": "user", "content": 5}]}, "messages[0].content"),
        ({"messages": [{"role": "user", "content": [image]}]}, "messages[0].content[0].type"),
        ({"messages": [{"role": "assistant", "tool_calls": [{}]}]}, "messages[0].tool_calls[0].function"),
        ({"messages": [HELLO[0] | {"tools": [{}]}]}, "messages[0].tools"),
        ({"reasoning": {"effort": "vast"}}, "reasoning.effort"),
        ({"messages": begun, "continue_final_message": True, "regex": "a"}, "continue_final_message"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"chat_template_kwargs": []}, "chat_template_kwargs"),
        ({"chat_template_kwargs": {"messages": []}}, "chat_template_kwargs.messages"),
    ]:
        assert refusal(server, {"messages": HELLO} | change, CHAT)["param"] == field


def test_neutral_and_unknown_fields_pass(server):
    neutral = {"n": 1, "best_of": 1, "repetition_penalty": 1.0, "frequency_penalty": 0.0, "logit_bias": {}}
    neutral |= {"tools": [], "echo": False, "response_format": {"type": "text"}, "stop": [""], "user": "ada"}
    neutral |= {"ignore_eos": True, "min_tokens": 16, "stream_options": {"continuous_usage_stats": True}}
    assert generation(server, {"prompt": "Hi"} | neutral)["prompt"] == encode("Hi")


def test_a_grammar_that_cannot_be_used_is_refused(server):
    assert generation(server, {"prompt": "Hi", "regex": "a+"})["has_grammar"]
    for grammar in [{"regex": "(a"}, {"ebnf": "root ::= missing"}, {"json_schema": {"type": "colour"}}]:
        assert refusal(server, {"prompt": "Hi"} | grammar)["code"] == "invalid_grammar"
    assert refusal(server, {"prompt": "Hi", "regex": "a", "json_schema": {}})["param"] == "regex"


def test_a_wrong_model_is_not_found(server):
    assert refusal(server, {"prompt": "Hi", "model": "other"}, status=404)["code"] == "model_not_found"


def test_a_body_that_is_not_a_sane_object(server):
    many_keys = json.dumps(dict.fromkeys(range(2000))).encode()
    for body in [b"", b"{", b"[]", b'{"seed": 1e999}', b'{"seed": NaN}', b'"' + b"secret" * 100_000]:
        error = refusal(server, body)
        assert error["code"] == "invalid_json" and len(error["message"]) < 400
    for body in [b"[" * 100_000, many_keys, b"[" + b"{}," * 500_000]:
        assert refusal(server, body)["code"] == "json_too_complex"
    assert "secret" not in server.log()
