"""Penalties, biases and a grammar's state go through a failover and a preemption with the same bits."""

import pytest
from cluster import pair
from streams import ENDLESS, request

PENALTIES = {"repetition_penalty": 1.3, "presence_penalty": 0.5, "frequency_penalty": 0.1, "min_p": 0.01}
# It never ends, and what may come next depends on how far it has come.
GRAMMAR = {"ebnf": 'root ::= [a-z] [0-9] [0-9] "é" [A-Z] [ -/] root'}


def with_logits_processors(max_tokens):
    return [
        request(70, max_tokens, seed=1, logit_bias={300: 2}, **PENALTIES),
        request(70, max_tokens, seed=2, ignore_eos=False, min_tokens=max_tokens, logit_bias={1: 100}),
        request(70, max_tokens, seed=3, **GRAMMAR, **PENALTIES),
    ]


@pytest.mark.parametrize("rank", ["decode-0/rank-0", "decode-0/rank-1"])
def test_through_a_failover(start_cluster, cold, rank):
    cluster = start_cluster(pair(1, 2))
    streams = [cluster.send(body).read(5) for body in with_logits_processors(ENDLESS)]
    cluster.kill(rank)
    cluster.wait_for_log("decode-0 is back")
    length = cluster.metrics()['sglang:generation_tokens_total{model_name="test"}'] + 20
    for stream in streams:
        stream.read(length).hang_up()
        assert cluster.ending(stream)["attempts"] == "2"
    for stream, body in zip(streams, with_logits_processors(int(length)), strict=True):
        assert stream.tokens == cold(body)
    cluster.wait_until_clean()


def test_through_a_preemption(start_cluster, cold):
    cluster = start_cluster(pair(kv_tokens=2048), admission={"max_wait": "1h"})
    streams = [cluster.send(body) for body in with_logits_processors(1500)]
    assert [stream.finish() for stream in streams] == [cold(stream.body) for stream in streams]
    assert max(int(cluster.ending(stream)["attempts"]) for stream in streams) > 1
    cluster.wait_until_clean()
