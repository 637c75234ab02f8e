"""Who arrives when, and what they send."""

import os
import statistics
import threading
from itertools import pairwise

import pytest
from mock_openai import answer, prompt_length
from streams import PATIENCE


def test_a_seed_fixes_times_lengths_and_words(bench, server):
    def run(seed):
        server.calls.clear()
        times = bench("--rate", 500, "--requests", 12, "--prompt-tokens", "5-50", "--seed", seed).column(
            "planned"
        )
        return times, sorted(body["prompt"] for body in server.bodies())

    first, again, other = run(1), run(1), run(2)
    assert first == again
    assert first[0] != other[0]
    assert not set(first[1]) & set(other[1])


def test_without_a_seed_only_the_words_change(bench, server):
    first, second = (bench("--rate", 500, "--requests", 4, "--prompt-tokens", "20-50") for _ in range(2))
    assert first.column("planned") == second.column("planned")
    assert first.column("prompt_tokens") == second.column("prompt_tokens")
    assert len({body["prompt"] for body in server.bodies()}) == 8


def test_arrivals_are_poisson(bench):
    planned = bench("--rate", 1000, "--requests", 400, "--output-tokens", 1).column("planned")
    gaps = [later - earlier for earlier, later in pairwise(planned)]
    # An exponential distribution's deviation equals its mean. Each margin is three standard errors.
    assert statistics.mean(gaps) == pytest.approx(0.001, rel=0.15)
    assert statistics.stdev(gaps) == pytest.approx(0.001, rel=0.21)


def test_each_phase_has_its_own_rate(bench):
    run = bench("--phases", "0.1@100, 0.1@0, 0.1@1000", "--output-tokens", 1)
    calm, silence, burst = (
        sum(int(time * 10) == phase for time in run.column("planned")) for phase in range(3)
    )
    assert 1 <= calm <= 20
    assert silence == 0
    assert 70 <= burst <= 130
    assert [phase["rate"] for phase in run.result["phases"]] == [100, 0, 1000]


def answer_in_groups_of(count):
    barrier = threading.Barrier(count, timeout=PATIENCE)

    def behaviour(call):
        barrier.wait()
        answer(call)

    return behaviour


def test_an_open_loop_does_not_wait_for_answers(bench, server):
    server.behaviour = answer_in_groups_of(30)
    assert bench("--rate", 1000, "--requests", 30).column("outcome") == ["completed"] * 30


def test_a_closed_loop_keeps_its_number_of_clients(bench, server):
    server.behaviour = answer_in_groups_of(3)
    tries = bench("--concurrency", 3, "--requests", 12).tries
    open_counts = [
        sum(other["sent"] <= record["sent"] < other["ended"] for other in tries) for record in tries
    ]
    assert len(tries) == 12
    assert max(open_counts) == 3


def test_a_duration_ends_a_closed_loop(bench):
    run = bench("--concurrency", 2, "--duration", 0.1)
    assert max(run.column("planned")) <= 0.1 <= max(run.column("ended"))


def test_lengths_cover_their_ranges(bench, server):
    bench("--concurrency", 4, "--requests", 40, "--prompt-tokens", "7-9", "--output-tokens", "2-3")
    assert {prompt_length(body) for body in server.bodies()} == {7, 8, 9}
    assert {body["max_tokens"] for body in server.bodies()} == {2, 3}


def test_token_ids(bench, server):
    bench("--concurrency", 1, "--requests", 1, "--token-ids", "--prompt-tokens", 33)
    [call] = server.calls
    assert call.path == "/v1/completions"
    assert [type(token) for token in call.body["prompt"]] == [int] * 33
    assert call.body["ignore_eos"] is True


def test_a_strict_server_gets_only_openai_fields_and_the_key(bench, server):
    environment = os.environ | {"OPENAI_API_KEY": "sesame"}
    run = bench("--concurrency", 1, "--requests", 1, "--chat", "--allow-eos", env=environment)
    [call] = server.calls
    assert call.path == "/v1/chat/completions"
    assert set(call.body) == {"model", "messages", "max_tokens", "stream", "stream_options"}
    assert call.headers["Authorization"] == "Bearer sesame"
    assert "sesame" not in run.stdout + run.stderr + run.json_file.read_text()


def test_each_turn_repeats_the_conversation_so_far(bench, server):
    lengths = ("--prompt-tokens", 5, "--output-tokens", 2)
    run = bench("--concurrency", 1, "--requests", 1, "--turns", 3, "--think-time", 0.02, *lengths)
    first, second, third = (body["messages"] for body in server.bodies())
    assert second[:2] == [*first, {"role": "assistant", "content": " la la"}]
    assert third[:3] == second
    assert len({message["content"] for message in third if message["role"] == "user"}) == 3
    assert run.column("asked_prompt_tokens") == run.column("prompt_tokens") == [5, 12, 19]
    assert run.tries[1]["planned"] - run.tries[0]["ended"] == pytest.approx(0.02, abs=1e-5)


def test_a_named_model_needs_no_list(bench, server):
    server.models = None
    assert "lists no model" in bench("--requests", 1, status=1).stderr
    bench("--concurrency", 1, "--requests", 1, "--model", "mine")
    assert [body["model"] for body in server.bodies()] == ["mine"]


def test_a_warning_counts_the_requests_that_cannot_fit(bench, server):
    server.models = [{"id": "mock", "max_model_len": 100}]
    run = bench("--rate", 1000, "--requests", 2, "--prompt-tokens", 90, "--output-tokens", 11)
    assert "2 of 2 requests are longer than the server's context of 100 tokens" in run.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--rate", "nan"], '--rate: "nan" is not a number'),
        (["--retries", "1.5"], '--retries: "1.5" is not a whole number'),
        (["--prompt-tokens", "9-3"], '--prompt-tokens: "9-3" is not a count'),
        (["--phases", "10@1,5"], '--phases: "10@1,5" is not like'),
        (["--phases", "1@1", "--concurrency", "2"], "excludes"),
    ],
)
def test_a_bad_flag_is_named(bench, server, flags, message):
    assert message in bench(*flags, status=108 if message == "excludes" else 105).stderr
    assert server.calls == []


@pytest.mark.parametrize(
    ("phases", "message"), [("5@0", "no request would arrive"), ("1000@100000", "the most is 10000000")]
)
def test_an_impossible_load_is_refused(bench, phases, message):
    assert message in bench("--phases", phases, status=1).stderr
