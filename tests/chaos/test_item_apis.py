"""Streams of /v1/responses and /v1/messages keep their text when a rank or the coordinator is killed."""

import itertools
import json
import os
import signal

import pytest
from cluster import fetch, pair, wait_until
from named_events import MESSAGES, RESPONSES, each_event, open_stream, question, text_of
from streams import ENDLESS
from tiny_model import VOCABULARY, write_model

SAMPLED = {"temperature": 1, "seed": 3, "ignore_eos": True}


@pytest.mark.parametrize("victim", ["decode-0/rank-1", "front/router"])
def test_a_stream_on_each_route_survives(start_cluster, victim):
    cluster = start_cluster(pair(1, 2))
    pid = cluster.pid(victim)
    responses = {
        path: open_stream(cluster.port, path, question(path, max_tokens=ENDLESS, **SAMPLED))
        for path in (RESPONSES, MESSAGES)
    }
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: [each.get("attempts") for each in cluster.open_requests()] == [2, 2])
    length = max(cluster.emitted()) + 40
    with cluster.openai() as client:
        chat = client.chat.completions.create(
            model="test", extra_body=SAMPLED, **question(MESSAGES, max_tokens=2 * length + 100)
        )
    for path, response in responses.items():
        with response:
            events = list(itertools.islice(each_event(path, response), length + 4))
        text = "".join(map(text_of, events))
        assert len(text) >= length and chat.choices[0].message.content.startswith(text)
    cluster.wait_until_clean()


def test_a_message_of_no_tokens_fills_the_cache(start_cluster):
    cluster = start_cluster(pair())

    def usage(max_tokens):
        return json.loads(
            fetch(cluster.port, "POST", MESSAGES, question(MESSAGES, "a b " * 200, max_tokens))[1]
        )["usage"]

    first = usage(0)
    assert (first["output_tokens"], first["cache_read_input_tokens"]) == (0, 0)
    assert usage(2)["cache_read_input_tokens"] > first["input_tokens"] - 32


def test_thinking_ends_at_its_budget_even_among_drafts(start_cluster, tmp_path):
    folder = write_model(tmp_path)
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    vocabulary = tokenizer["model"]["vocab"]
    markers = {VOCABULARY - 2: "<think>", VOCABULARY - 1: "</think>"}
    tokenizer["model"]["vocab"] = {text: id for text, id in vocabulary.items() if id not in markers}
    tokenizer["model"]["merges"] = tokenizer["model"]["merges"][:-2]
    like = tokenizer["added_tokens"][0]
    tokenizer["added_tokens"] += [like | {"id": id, "content": text} for id, text in markers.items()]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "chat_template.jinja").write_text("{{ messages[-1].content }}<think>{# </think> #}")
    cluster = start_cluster(pair(), folder, model={"reasoning_parser": "think"})

    # The model would write one token for ever, which makes every draft right.
    fixed = {"temperature": 0, "logit_bias": {70: 100}, "ignore_eos": True}
    budgets = [1024, 1101, 1350]
    bodies = [
        question(MESSAGES, str(each), 1500, thinking={"type": "enabled", "budget_tokens": each}, **fixed)
        for each in budgets
    ]
    responses = [open_stream(cluster.port, MESSAGES, body) for body in bodies]
    for budget, response in zip(budgets, responses, strict=True):
        with response:
            events = list(each_event(MESSAGES, response))
        lengths = [
            sum(len(text_of(each)) for each in events if each.get("index") == block) for block in (0, 1)
        ]
        assert lengths == [budget, 1500 - budget - 1]
    name = "baton_accepted_draft_tokens_total"
    wait_until(lambda: any(count > 0 for key, count in cluster.metrics().items() if key.startswith(name)))
