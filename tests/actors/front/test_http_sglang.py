"""SGLang's own routes."""

import json

import pytest
from scripted import (
    END,
    GENERATE,
    HELLO,
    MODEL,
    chat_prompt,
    encode,
    events_of,
    http_request,
    logprob_of,
    read_head,
    spell,
    wait_until,
)


def ask(server, body, path=GENERATE, status=200):
    response = server.post(body, path)
    answer = json.load(response)
    assert response.status == status, answer
    return answer


def test_generate(server):
    server.set(cached=[1, 2, 0])
    answer = ask(server, {"text": "Hello there", "rid": "mine", "lora_path": None})
    tokens = encode("Hi there") + [END]
    assert (answer["text"], answer["output_ids"]) == ("Hi there", tokens)
    assert answer["meta_info"].pop("e2e_latency") > 0
    assert answer["meta_info"] == {
        "id": "mine",
        "finish_reason": {"type": "stop", "matched": END},
        "prompt_tokens": len(encode("Hello there")),
        "completion_tokens": len(tokens),
        "cached_tokens": 3,
        "cached_tokens_details": {"device": 1, "host": 2, "storage": 0},
        "num_retractions": 0,
        "weight_version": "default",
    }
    assert server.submitted()[0]["max_new_tokens"] == 128


@pytest.mark.parametrize(("incremental", "texts"), [(False, ["a", "ab", "abc"]), (True, ["a", "b", "c"])])
def test_a_stream_repeats_the_answer_unless_it_is_incremental(start_server, incremental, texts):
    server = start_server(incremental=incremental)
    server.answer_with(spell("a"))
    response = server.post({"text": "Hi", "stream": True, "sampling_params": {"max_new_tokens": 3}}, GENERATE)
    body = response.readline() + response.readline()
    server.play(0, spell("b"))
    body += response.readline() + response.readline()
    server.play(0, spell("c"), "length")
    *events, done = events_of(body + response.read())
    assert [(event["text"], event["output_ids"]) for event in events] == [
        (text, spell(text)) for text in texts
    ]
    assert [event["meta_info"]["completion_tokens"] for event in events] == [1, 2, 3]
    reasons = [event["meta_info"]["finish_reason"] for event in events]
    assert (reasons, done) == ([None, None, {"type": "length", "length": 3}], "[DONE]")


def test_a_batch_has_shared_or_separate_terms(server):
    terms = [{"max_new_tokens": 5}, {"max_new_tokens": None}]
    each = {"sampling_params": terms, "rid": ["a", "b"], "priority": [1, 2], "image_data": [None, None]}
    answers = ask(server, {"input_ids": [[5], [6, 7]]} | each)
    assert [answer["meta_info"]["id"] for answer in answers] == ["a", "b"]
    assert [seen["max_new_tokens"] for seen in server.submitted()] == [5, 998]
    assert len(ask(server, {"text": "Hi", "sampling_params": {"n": 3}})) == 3
    *events, _ = events_of(server.post({"text": ["a", "b"], "stream": True}, GENERATE).read())
    assert {event["index"] for event in events} == {0, 1}


def test_logprobs_are_triples(server):
    a, b, c, d = spell("abcd")
    server.answer_with([d], "length")
    body = {"input_ids": [a, b, c], "return_logprob": True, "logprob_start_len": 1, "top_logprobs_num": 1}
    info = ask(server, body | {"return_text_in_logprobs": True})["meta_info"]
    assert info["input_token_logprobs"] == [[None, b, "b"], [logprob_of(c), c, "c"]]
    assert info["input_top_logprobs"] == [None, [[-1, d, "d"]]]
    assert info["output_token_logprobs"] == [[logprob_of(d), d, "d"]]


def test_a_bad_body_is_named(server):
    for body, field in [
        ({}, "text"),
        ({"text": "a", "input_ids": [5]}, "text"),
        ({"text": ["a", "b"], "rid": ["one"]}, "rid"),
        ({"text": "a", "sampling_params": 5}, "sampling_params"),
        ({"text": "a", "sampling_params": {"top_p": 2}}, "sampling_params.top_p"),
        ({"text": "a", "sampling_params": {"stop_regex": "x"}}, "sampling_params.stop_regex"),
        ({"text": "a", "return_logprob": True, "logprob_start_len": 9}, "logprob_start_len"),
        ({"text": "a", "sampling_params": {"max_tokens": 2}}, "sampling_params.max_tokens"),
        (
            {"text": ["a"] * 99, "rid": ["a"] * 99, "sampling_params": {"regex": "a" * 99_999}},
            "sampling_params",
        ),
        ({"text": "a", "image_data": "data:,"}, "image_data"),
    ]:
        assert ask(server, body, status=400)["error"]["param"] == field


def test_an_abort_finishes_the_named_request_with_what_it_has(server):
    server.answer_with(spell("ab"))
    mine = server.send(http_request({"text": "Hi", "rid": "mine"}, GENERATE))
    server.submitted(1)
    other = server.send(http_request({"prompt": "Hi"}))
    server.submitted(2)
    for body in [{"rid": "unknown"}, {"rid": ""}, {}, {"rid": "mine"}, {"rid": "mine"}]:
        assert server.post(body, "/abort_request").status == 200
    answer = json.load(read_head(mine))
    assert (answer["text"], answer["meta_info"]["finish_reason"]["type"]) == ("ab", "abort")
    assert server.cancelled() == [[0, "aborted"]]
    assert server.post({"abort_all": True}, "/abort_request").status == 200
    assert json.load(read_head(other))["choices"][0]["finish_reason"] == "abort"


def test_an_abort_reaches_a_request_that_is_still_being_read(server):
    server.set(hold_priority=3)
    connection = server.send(http_request({"text": "Hi", "rid": "mine", "priority": 3}, GENERATE))
    wait_until(lambda: server.tell()["workers_held"] == 1)
    assert server.post({"rid": "mine"}, "/abort_request").status == 200
    server.set(hold_priority=None)
    assert json.load(read_head(connection))["meta_info"]["finish_reason"]["type"] == "abort"
    assert server.submitted() == []


def test_tokenize_and_detokenize(server):
    tokens = encode("Grüße")
    assert ask(server, {"prompt": "Grüße"}, "/tokenize") == {
        "tokens": tokens,
        "count": len(tokens),
        "max_model_len": 1000,
    }
    assert ask(server, {"prompt": ["Grüße", ""]}, "/v1/tokenize")["tokens"] == [tokens, []]
    assert ask(server, {"messages": HELLO}, "/tokenize")["tokens"] == chat_prompt(("user", "Hello"))
    assert ask(server, {"tokens": [*tokens, END]}, "/detokenize") == {"text": "Grüße"}
    kept = ask(server, {"tokens": [[END], tokens], "skip_special_tokens": False}, "/v1/detokenize")
    assert kept == {"text": ["<|im_end|>", "Grüße"]}
    assert ask(server, {"tokens": [512]}, "/detokenize", 400)["error"]["param"] == "tokens"


@pytest.mark.parametrize(("outcome", "status"), [("length", 200), ("overloaded", 200), ("timed_out", 503)])
def test_health_generate_asks_the_cluster(server, outcome, status):
    server.answer_with(outcome)
    assert server.get("/health_generate").status == status
    assert len(server.submitted()) == 1


@pytest.mark.parametrize("path", ["/model_info", "/get_model_info"])
def test_model_info(server, path):
    info = json.load(server.get(path))
    assert (info["model_path"], info["tokenizer_path"]) == ("org/toy", "org/toy")
    assert (info["served_model_name"], info["is_generation"]) == (MODEL, True)
