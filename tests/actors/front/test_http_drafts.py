"""OpenAI's `prediction`, and the counts of drafts in an answer."""

import json

import pytest
from scripted import CHAT, COMPLETIONS, END, GENERATE, HELLO, MODEL, encode, events_of, spell

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

QUESTIONS = {CHAT: {"messages": HELLO}, COMPLETIONS: {"prompt": "Hello"}}


def predicting(content):
    return {"prediction": {"type": "content", "content": content}}


def step(text, rejected=0):
    """What one step gives: accepted drafts, and then a token that was sampled in place of `rejected` more."""
    *accepted, last = spell(text)
    return [[token, 1, 0] for token in accepted] + [[last, 0, rejected]]


def counts_in(usage):
    details = usage.completion_tokens_details
    return usage.completion_tokens, details.accepted_prediction_tokens, details.rejected_prediction_tokens


@pytest.mark.parametrize(
    "content", ["Hi there", [{"type": "text", "text": "Hi th"}, {"type": "text", "text": "ere"}]]
)
def test_a_prediction_is_tokenized_as_one_text(client, server, content):
    client.chat.completions.create(model=MODEL, messages=HELLO, **predicting(content))
    client.completions.create(model=MODEL, prompt=["one", "two"], n=2, extra_body=predicting(content))
    assert [each["prediction"] for each in server.submitted()] == [encode("Hi there")] * 5


@pytest.mark.parametrize("fields", [{}, {"prediction": None}, predicting(""), predicting([])])
def test_an_empty_prediction_is_none(server, fields):
    assert server.post(QUESTIONS[CHAT] | fields, CHAT).status == 200
    assert server.submitted()[0]["prediction"] == []


@pytest.mark.parametrize("path", QUESTIONS)
@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"prediction": "Hi"}, "prediction"),
        ({"prediction": {"content": "Hi"}}, "prediction.type"),
        ({"prediction": {"type": "text", "content": "Hi"}}, "prediction.type"),
        (predicting(None), "prediction.content"),
        (predicting(7), "prediction.content"),
        (predicting(["Hi"]), "prediction.content[0]"),
        (predicting([{"type": "image_url"}]), "prediction.content[0].type"),
        (predicting([{"type": "text", "text": "Hi"}, {"type": "text"}]), "prediction.content[1].text"),
    ],
)
def test_a_bad_prediction_gets_a_400_even_in_overload(server, path, fields, param):
    server.set(refuse_below=1)
    response = server.post(QUESTIONS[path] | fields, path)
    assert (response.status, json.load(response)["error"]["param"]) == (400, param)


def test_a_prediction_may_be_as_long_as_the_context(server):
    assert len(encode("\x01" * 4096)) == 4096
    assert server.post(QUESTIONS[CHAT] | predicting("\x01" * 4096), CHAT).status == 200
    for length in (4097, 1 << 20):
        response = server.post(QUESTIONS[CHAT] | predicting("\x01" * length), CHAT)
        error = json.load(response)["error"]
        assert (error["code"], error["param"]) == ("context_length_exceeded", "prediction.content")
    assert len(server.submitted()) == 1


def test_a_predicted_token_that_the_model_lacks_is_refused(start_server):
    server = start_server(vocab_size=max(encode("Hi there")))
    response = server.post({"prompt": [5]} | predicting("Hi there"))
    assert "the model lacks" in json.load(response)["error"]["message"]


@pytest.mark.parametrize("stream", [False, True])
def test_usage_sums_the_drafts_of_all_choices(client, server, stream):
    server.answer_with(step("a"), step("bcd", rejected=5), step("e", rejected=2), [END], "end_token")
    answer = client.chat.completions.create(
        model=MODEL, messages=HELLO, n=3, stream=stream, stream_options={"include_usage": True}
    )
    assert counts_in((list(answer)[-1] if stream else answer).usage) == (3 * 6, 3 * 2, 3 * 7)


def test_drafts_after_a_stop_string_are_neither_sent_nor_counted(client, server):
    server.answer_with(step("a"), step("b", rejected=1), step("cd.efg", rejected=4), "length")
    answer = client.completions.create(model=MODEL, prompt="Hello", stop=".")
    assert (answer.choices[0].text, counts_in(answer.usage)) == ("abcd", (5, 3, 1))


def test_continuous_usage_counts_the_drafts_that_were_sent(client, server):
    server.answer_with(step("a"), step("bcd", rejected=5), "length")
    chunks = client.completions.create(
        model=MODEL, prompt="Hello", stream=True, stream_options={"continuous_usage_stats": True}
    )
    assert [counts_in(chunk.usage) for chunk in chunks][:4] == [(1, 0, 0), (2, 1, 0), (3, 2, 0), (4, 2, 5)]


@pytest.mark.parametrize(
    ("stop", "tokens", "accepted", "proposed"), [("never", 9, 5, 8), ("g", 7, 4, 7)], ids=["whole", "cut"]
)
def test_generate_has_sglangs_fields_at_the_end(server, stop, tokens, accepted, proposed):
    server.answer_with(step("a"), step("bcd", rejected=2), step("e", rejected=1), step("fghi"), "length")
    body = {"text": "Hi", "stream": True, "sampling_params": {"stop": stop, "max_new_tokens": 9}}
    *earlier, last, _ = events_of(server.post(body, GENERATE).read())
    assert not any("spec_verify_ct" in event["meta_info"] for event in earlier)
    assert {key: value for key, value in last["meta_info"].items() if key.startswith("spec_")} == {
        "spec_accept_rate": accepted / proposed,
        "spec_accept_length": tokens / 3,
        "spec_num_correct_drafts": accepted,
        "spec_num_proposed_drafts": proposed,
        "spec_verify_ct": 3,
    }
