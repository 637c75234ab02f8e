"""Several answers to one request: `n`, and lists of prompts."""

import json

import pytest
from scripted import COMPLETIONS, HELLO, MODEL, encode, events_of, http_request, read_head, spell, wait_until


def test_choices_go_by_prompt_and_then_by_sample(server):
    server.answer_with()
    connection = server.send(http_request({"prompt": ["one", "two"], "n": 2, "seed": 10}))
    for stream, text in enumerate("acbd"):
        server.submitted(stream + 1)
        server.play(stream, spell(text), "length")
    answer = json.load(read_head(connection))
    assert [(choice["index"], choice["text"]) for choice in answer["choices"]] == list(enumerate("abcd"))
    seen = [(generation["prompt"], generation["seed"]) for generation in server.submitted()]
    assert seen == [(encode("one"), 10), (encode("two"), 10), (encode("one"), 11), (encode("two"), 11)]
    assert answer["usage"]["prompt_tokens"] == len(encode("one") + encode("two"))
    assert answer["usage"]["completion_tokens"] == 4


def test_each_streamed_choice_has_its_own_role_and_finish(client):
    texts, roles, finishes = {}, [], []
    for chunk in client.chat.completions.create(model=MODEL, messages=HELLO, n=3, stream=True):
        (choice,) = chunk.choices
        texts[choice.index] = texts.get(choice.index, "") + choice.delta.content
        roles += [choice.index] if choice.delta.role else []
        finishes += [choice.index] if choice.finish_reason else []
    assert texts == dict.fromkeys(range(3), "Hi there")
    assert sorted(roles) == sorted(finishes) == [0, 1, 2]


def test_a_long_list_enters_a_few_at_a_time(server):
    server.answer_with()
    connection = server.send(http_request({"prompt": [[5]] * 100}))
    server.submitted(16)
    assert server.get("/health").status == 200
    assert len(server.submitted()) == 16
    server.answer_with(spell("a"), "length")
    for stream in range(16):
        server.play(stream, spell("a"), "length")
    assert [choice["text"] for choice in json.load(read_head(connection))["choices"]] == ["a"] * 100


def test_an_item_that_finds_no_room_waits_for_another_to_end(server):
    server.answer_with()
    connection = server.send(http_request({"prompt": ["one", "two"]}))
    server.submitted(2)
    server.play(1, "overloaded")
    server.answer_with(spell("b"), "length")
    server.play(0, spell("a"), "length")
    assert [choice["text"] for choice in json.load(read_head(connection))["choices"]] == ["a", "b"]


def test_a_list_that_finds_no_room_at_all_is_refused(server):
    server.answer_with("overloaded")
    assert server.post({"prompt": ["one", "two", "three"]}).status == 429


@pytest.mark.parametrize("stream", [False, True])
def test_one_failure_ends_the_request_and_cancels_the_rest(server, stream):
    server.answer_with(spell("a"))
    connection = server.send(http_request({"prompt": ["one", "two"], "stream": stream}))
    server.submitted(2)
    server.play(0, "failed")
    response = read_head(connection)
    assert response.status == (200 if stream else 500)
    last = events_of(response.read())[-1] if stream else json.load(response)
    assert last["error"]["code"] == "failed"
    assert server.cancelled() == [[1, "aborted"]]


def test_a_hang_up_cancels_every_answer(server):
    server.answer_with(spell("a"))
    connection = server.send(http_request({"prompt": "one", "n": 3}))
    server.submitted(3)
    connection.close()
    wait_until(lambda: server.cancelled() == [[stream, "hang_up"] for stream in range(3)])


def test_too_many_answers_are_refused(server):
    response = server.post({"prompt": ["a"] * 9, "n": 128}, COMPLETIONS)
    assert (response.status, json.load(response)["error"]["param"]) == (400, "n")
