"""A resumable stream can be cut after any event, and the rest is what would have come."""

import http.client
import json
import time
from contextlib import closing

import pytest
from cluster import Cluster, pair, write_config
from streams import PATIENCE
from tiny_model import write_model

TEMPLATE = "{{ strftime_now('%c') }}{% for message in messages %}{{ message.content }}{% endfor %}"
SAMPLED = {"stream": True, "resumable": True, "temperature": 1, "max_tokens": 12, "ignore_eos": True}
CHAT = SAMPLED | {"messages": [{"role": "user", "content": "hello"}], "logprobs": True}
GENERATE = {"stream": True, "resumable": True, "text": "hello", "sampling_params": {"max_new_tokens": 12}}
REQUESTS = {
    "chat": ("/v1/chat/completions", CHAT | {"stream_options": {"include_usage": True}}),
    "choices": (
        "/v1/completions",
        SAMPLED | {"prompt": ["one", "two"], "n": 2, "max_tokens": 4, "logprobs": 1},
    ),
    "echo": ("/v1/completions", SAMPLED | {"prompt": "hello there", "echo": True, "logprobs": 1}),
    "stop": ("/v1/completions", SAMPLED | {"prompt": "hello", "stop": ["e", "ab"], "max_tokens": 30}),
    "penalty": (
        "/v1/completions",
        SAMPLED | {"prompt": "a" * 100, "frequency_penalty": 1, "regex": "[a-z ]+"},
    ),
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resuming")
    model = write_model(folder / "model")
    (model / "chat_template.jinja").write_text(TEMPLATE)
    made = Cluster(write_config(folder, model, pair()))
    try:
        yield made.wait_until_started()
    finally:
        made.stop()


def post(cluster, path, body, last_id=None):
    with closing(http.client.HTTPConnection("127.0.0.1", cluster.port, timeout=PATIENCE)) as connection:
        connection.request("POST", path, json.dumps(body), {"Last-Event-ID": last_id} if last_id else {})
        response = connection.getresponse()
        return response.status, response.read().decode()


def events(cluster, path, body, last_id=None):
    """Each with its id."""
    status, text = post(cluster, path, body, last_id)
    assert status == 200, text
    blocks = [block.split("\n") for block in text.split("\n\n") if block and not block.startswith(":")]
    return [(lines[0].removeprefix("id: "), lines[1].removeprefix("data: ")) for lines in blocks]


def by_choice(stream):
    """Choices interleave in any order. Cache hits and drafts are those of the last try."""
    choices = {}
    for _, data in stream[:-1]:
        event = json.loads(data)
        if usage := event.get("usage"):
            del usage["prompt_tokens_details"]
            del usage["completion_tokens_details"]["accepted_prediction_tokens"]
            del usage["completion_tokens_details"]["rejected_prediction_tokens"]
        choices.setdefault(event["choices"][0]["index"] if event["choices"] else None, []).append(event)
    return choices


@pytest.mark.parametrize("name", REQUESTS)
def test_the_rest_follows_any_event(cluster, name):
    whole = events(cluster, *REQUESTS[name])
    for cut in range(1, len(whole)):
        rest = events(cluster, *REQUESTS[name], whole[cut - 1][0])
        assert by_choice(whole[:cut] + rest) == by_choice(whole)
        assert rest[-1][1] == "[DONE]"
    assert [data for _, data in events(cluster, *REQUESTS[name], whole[-1][0])] == ["[DONE]"]


def test_generate_ends_the_same(cluster):
    whole = events(cluster, "/generate", GENERATE | {"return_logprob": True})
    rest = events(cluster, "/generate", GENERATE | {"return_logprob": True}, whole[0][0])
    last, again = (json.loads(stream[-2][1]) for stream in (whole, whole[:1] + rest))
    assert again["text"] == last["text"]
    assert again["meta_info"]["output_token_logprobs"] == last["meta_info"]["output_token_logprobs"]


def test_kept_tokens_are_not_generated_again_and_lost_ones_are(cluster):
    def generated_for_rest():
        before = cluster.metrics()["baton_output_tokens_total"]
        assert by_choice(
            whole[:10] + events(cluster, "/v1/chat/completions", CHAT, whole[9][0])
        ) == by_choice(whole)
        return cluster.metrics()["baton_output_tokens_total"] - before

    whole = events(cluster, "/v1/chat/completions", CHAT)
    assert generated_for_rest() == 3
    cluster.console("roll")
    time.sleep(1)  # The template's clock would now give another prompt.
    assert generated_for_rest() == 12


def test_an_id_is_good_for_its_own_request_alone(cluster):
    path, body = REQUESTS["echo"]
    event_id = events(cluster, path, body)[3][0]
    forged = event_id[:40] + ("A" if event_id[40] != "A" else "B") + event_id[41:]
    tries = [(body | {"max_tokens": 13}, event_id), (body, forged), (body, "=" * 5), (body, "7")]
    for other, last_id in tries:
        status, text = post(cluster, path, other, last_id)
        assert (status, json.loads(text)["error"]["code"]) == (400, "invalid_event_id")


@pytest.mark.parametrize("change", [{"stream": False}, {"n": 33}, {"resumable": "yes"}])
def test_what_cannot_be_resumed_is_refused(cluster, change):
    status, text = post(cluster, "/v1/chat/completions", CHAT | change)
    assert (status, json.loads(text)["error"]["param"]) == (400, "resumable")


def test_other_weights_give_an_error_and_no_token(tmp_path):
    path, body = REQUESTS["echo"]
    streams = []
    for seed in (0, 1):
        cluster = Cluster(write_config(tmp_path, write_model(tmp_path / "model", seed=seed), pair()))
        try:
            cluster.wait_until_started()
            streams.append(
                post(cluster, path, body, streams[0][5][0])[1] if streams else events(cluster, path, body)
            )
        finally:
            cluster.stop()
    assert '"stream_diverged"' in streams[1] and '"choices"' not in streams[1]
