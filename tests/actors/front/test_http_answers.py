"""What comes back, as the official client sees it."""

import json

import openai
import pytest
from scripted import CHAT, END, HELLO, MODEL, TOKENIZER, chat_prompt, encode, events_of, logprob_of, spell

# The client marks /v1/completions as deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")


def test_chat(client, server):
    answer = client.chat.completions.create(model=MODEL, messages=HELLO)
    answer.model_validate(answer.to_dict())
    choice = answer.choices[0]
    assert (choice.message.role, choice.message.content) == ("assistant", "Hi there")
    assert (choice.finish_reason, choice.logprobs) == ("stop", None)
    assert (answer.id, answer.model) == (server.submitted()[0]["name"], MODEL)
    prompt, completion = len(chat_prompt(("user", "Hello"))), len(encode("Hi there")) + 1
    assert answer.usage.to_dict() == {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "prompt_tokens_details": {"cached_tokens": 0},
        "completion_tokens_details": {"accepted_prediction_tokens": 0, "rejected_prediction_tokens": 0},
    }
    assert server.cancelled() == []


def test_a_chat_stream_has_one_event_for_each_token_with_text(client, server):
    server.answer_with(spell("a€"), spell("b"), "length")
    *chunks, last = client.chat.completions.create(
        model=MODEL, messages=HELLO, stream=True, stream_options={"include_usage": True}
    )
    for chunk in [*chunks, last]:
        chunk.model_validate(chunk.to_dict())
    choices = [chunk.choices[0] for chunk in chunks]
    assert [(choice.delta.role, choice.delta.content, choice.finish_reason) for choice in choices] == [
        ("assistant", "a", None),
        (None, "€", None),
        (None, "b", None),
        (None, "", "length"),
    ]
    assert (last.choices, last.usage.completion_tokens) == ([], 5)


def test_an_empty_chat_stream_still_has_a_role_and_ends_with_done(server):
    server.answer_with([END], "end_token")
    chunk, done = events_of(server.post({"messages": HELLO, "stream": True}, CHAT).read())
    assert chunk["choices"][0]["delta"] == {"role": "assistant", "content": ""}
    assert "usage" not in chunk
    assert done == "[DONE]"


def complete(client, stream, **options):
    """The text, finish reason, token ids, logprobs and token count, whether streamed or not."""
    answer = client.completions.create(
        model=MODEL,
        prompt="Hello",
        stream=stream,
        stream_options={"include_usage": True},
        extra_body={"return_token_ids": True},
        **options,
    )
    chunks = list(answer) if stream else [answer]
    choices = [choice for chunk in chunks for choice in chunk.choices]
    logprobs = {}
    for choice in choices:
        for key, values in (choice.logprobs.to_dict() if choice.logprobs else {}).items():
            logprobs.setdefault(key, []).extend(values)
    return {
        "text": "".join(choice.text for choice in choices),
        "finish_reason": choices[-1].finish_reason,
        "token_ids": [token for choice in choices for token in choice.token_ids],
        "logprobs": logprobs,
        "count": chunks[-1].usage.completion_tokens,
    }


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("batch", [1, 4, 100])
def test_a_stop_string_cuts_at_the_same_token_however_they_are_batched(client, server, stream, batch):
    tokens = spell("ééé.<<END and more")
    server.answer_with(*[tokens[start : start + batch] for start in range(0, len(tokens), batch)], "length")
    answer = complete(client, stream, stop=["never", "<END"], logprobs=0)
    kept = spell("ééé.<<END")
    assert (answer["text"], answer["finish_reason"]) == ("ééé.<", "stop")
    assert (answer["token_ids"], answer["count"]) == (kept, len(kept))
    assert answer["logprobs"]["token_logprobs"] == [logprob_of(token) for token in kept]
    assert server.cancelled() == [[0, "stop_string"]]


@pytest.mark.parametrize("stream", [False, True])
def test_what_was_held_back_comes_out_at_the_end(client, server, stream):
    server.answer_with(spell("a<EN"), "length")
    assert complete(client, stream, stop="<END")["text"] == "a<EN"
    server.answer_with(spell("€")[1:] + spell("a") + spell("€")[:2], "length")
    answer = complete(client, stream)
    assert (answer["text"], answer["finish_reason"]) == ("\ufffd\ufffda\ufffd", "length")


def test_a_stop_string_counts_only_after_min_tokens_and_may_be_kept(server):
    server.answer_with(spell("a.b.c.d"), "length")
    body = {"prompt": "Hello", "stop": ".", "min_tokens": 2}
    (choice,) = json.load(server.post(body))["choices"]
    assert (choice["text"], choice["matched_stop"]) == ("a.b", ".")
    assert json.load(server.post(body | {"no_stop_trim": True}))["choices"][0]["text"] == "a.b."


@pytest.mark.parametrize("stream", [False, True])
def test_echo_scores_the_prompt(client, server, stream):
    server.answer_with(spell("!"), "length")
    answer = complete(client, stream, echo=True, logprobs=1)
    tokens = encode("Hello") + spell("!")
    assert (answer["text"], answer["count"]) == ("Hello!", 1)
    assert answer["logprobs"]["token_logprobs"] == [None, *map(logprob_of, tokens[1:])]
    assert "".join(answer["logprobs"]["tokens"]) == "Hello!"
    assert answer["logprobs"]["top_logprobs"][0] is None
    assert answer["logprobs"]["text_offset"][-1] == len("Hello")


def test_echo_with_no_new_tokens_gives_the_prompt_alone(client, server):
    server.answer_with(spell("!"), "length")
    answer = complete(client, False, echo=True, logprobs=0, max_tokens=0)
    assert (answer["text"], answer["count"], answer["finish_reason"]) == ("Hello", 0, "length")
    assert len(answer["logprobs"]["tokens"]) == len(encode("Hello"))


@pytest.mark.parametrize("stream", [False, True])
def test_completion_logprobs(client, server, stream):
    tokens = spell("aéb")
    server.answer_with(tokens, "length")
    logprobs = complete(client, stream, logprobs=2)["logprobs"]
    assert logprobs["tokens"] == ["a", r"bytes:\xc3", r"bytes:\xa9", "b"]
    assert logprobs["text_offset"] == [0, 1, 1, 2]
    assert logprobs["top_logprobs"][0] == {"b": -1.0, "c": -2.0, "a": logprob_of(tokens[0])}


@pytest.mark.parametrize("stream", [False, True])
def test_chat_logprobs(client, server, stream):
    tokens = spell("aé") + [END]
    server.answer_with(tokens, "end_token")
    answer = client.chat.completions.create(
        model=MODEL, messages=HELLO, stream=stream, logprobs=True, top_logprobs=1
    )
    choices = [chunk.choices[0] for chunk in (answer if stream else [answer])]
    entries = [entry for choice in choices if choice.logprobs for entry in choice.logprobs.content]
    assert [entry.logprob for entry in entries] == [logprob_of(token) for token in tokens]
    assert [bytes(entry.bytes) for entry in entries] == [b"a", b"\xc3", b"\xa9", b"<|im_end|>"]
    assert entries[0].top_logprobs[0].to_dict() == {"token": "b", "logprob": -1.0, "bytes": [98]}


def test_an_answer_of_many_writes_is_the_same_streamed_or_not(client, server):
    tokens = [2 + index * 37 % 480 for index in range(900)]
    server.answer_with(tokens, "length")
    whole = complete(client, False, logprobs=20)
    assert (whole["text"], whole["token_ids"]) == (TOKENIZER.decode(tokens), tokens)
    assert complete(client, True, logprobs=20) == whole


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("outcome", "status", "retry_after"),
    [("overloaded", 429, "7"), ("unavailable", 503, "7"), ("timed_out", 504, None), ("failed", 500, None)],
)
def test_an_ending_before_the_first_token_is_the_status(server, stream, outcome, status, retry_after):
    server.answer_with(outcome)
    response = server.post({"prompt": "Hello", "stream": stream})
    assert (response.status, response.getheader("Retry-After")) == (status, retry_after)
    error = json.load(response)["error"]
    assert (error["message"], error["code"], error["param"]) == ("as scripted", outcome, None)
    assert server.log() == ""  # The cluster logs what it was given.


def test_a_broken_answer_makes_the_client_raise(client, server):
    server.answer_with(spell("ab"), "unavailable")
    choices = []
    with pytest.raises(openai.APIError, match="as scripted"):
        for chunk in client.chat.completions.create(model=MODEL, messages=HELLO, stream=True):
            choices += chunk.choices
    assert [(choice.delta.content, choice.finish_reason) for choice in choices] == [("a", None), ("b", None)]
    with pytest.raises(openai.InternalServerError, match="as scripted"):
        client.chat.completions.create(model=MODEL, messages=HELLO)


def test_a_certain_refusal_comes_before_tokenizing_and_is_logged_once(server):
    server.set(refuse_below=5)
    response = server.post({"prompt": "too long " * 1000, "priority": 4})
    assert (response.status, response.getheader("Retry-After")) == (429, "7")
    assert server.submitted() == []
    assert server.post({"prompt": "Hello", "priority": 5}).status == 200
    (line,) = server.log().splitlines()
    assert "request cmpl-" in line and " ended: cause=overloaded " in line


def test_models(client, server):
    (model,) = client.models.list()
    assert (model.id, model.max_model_len) == (MODEL, 1000)
    assert model.root.endswith("fixtures/llama")
    assert client.models.retrieve(MODEL) == model
    assert json.load(server.get("/v1/models/toy/llama?x=1")) == model.to_dict()
    with pytest.raises(openai.NotFoundError) as raised:
        client.models.retrieve("toy")
    assert raised.value.code == "model_not_found"


def test_health(server):
    assert server.get("/health").status == 200
    server.set(unhealthy="decode-0 is loading")
    response = server.get("/health")
    assert response.status == 503
    assert "decode-0 is loading" in json.load(response)["error"]["message"]


@pytest.mark.parametrize(("path", "status"), [("/", 404), ("/%ff%0d%0a%", 404), (CHAT, 405)])
def test_a_wrong_path_or_method_gets_an_error_object(server, path, status):
    response = server.get(path)
    assert (response.status, response.getheader("Allow")) == (status, "POST" if status == 405 else None)
    assert set(json.load(response)["error"]) == {"message", "type", "param", "code"}
