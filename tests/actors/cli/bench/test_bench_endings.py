"""How a try is judged, and what its client does next."""

import json
import signal
import socket
import subprocess
import time
from email.utils import formatdate

import pytest
from bench_run import BenchRun
from cluster import wait_until
from mock_openai import DONE, answer, chat_delta, finish, in_turn, refuse, stay_silent, token
from paths import BATON
from streams import PATIENCE

ONE = ("--concurrency", 1, "--requests", 1)


def pause_before_retry(run):
    return pytest.approx(run.tries[1]["planned"] - run.tries[0]["ended"], abs=1e-5)


@pytest.mark.parametrize(
    ("events", "ends", "error"),
    [
        ([token("a")], False, "Transferred a partial file"),
        ([token("a"), finish()], False, "Transferred a partial file"),
        ([token("a")], True, "the stream ended without a finish reason"),
        ([token("a"), DONE], True, "the stream ended without a finish reason"),
        ([token("a"), {"error": {"message": "rank died"}}, finish(), DONE], True, "rank died"),
        ([token("a"), finish("abort"), DONE], True, "the finish reason is abort"),
        ([token("a"), '{"choices": [', finish(), DONE], True, "an event is not a JSON object"),
    ],
)
def test_a_broken_stream_is_a_failure(bench, server, events, ends, error):
    server.behaviour = lambda call: call.stream(events, ends)
    run = bench(*ONE, status=1)
    assert run.column("outcome") == ["broken"]
    assert run.column("error") == [error]
    assert run.summary["output_tokens"] == run.summary["requests_per_second"] == 0
    assert error in run.stdout
    assert "no request completed" in run.stderr


def test_a_stream_that_stalls_is_broken_at_the_timeout(bench, server):
    def stall(call):
        call.stream([token("a")], ends=False)
        call.wait_for_hang_up()

    server.behaviour = stall
    [record] = bench(*ONE, "--timeout", 0.5, status=1).tries
    assert record["error"] == "Timeout was reached"
    assert record["outcome"] == "broken"


def test_an_answer_needs_neither_usage_nor_done(bench, server):
    server.behaviour = lambda call: call.stream([token("a"), token("b"), finish("stop")])
    run = bench(*ONE)
    assert run.column("output_tokens") == [2]
    assert "1 answers had no usage" in run.stdout


@pytest.mark.parametrize(
    ("status", "outcomes"),
    [
        (429, ["refused"] * 3),
        (503, ["unavailable"] * 3),
        (500, ["failed"] * 3),
        (400, ["rejected"]),
    ],
)
def test_all_but_a_rejected_request_is_retried(bench, server, status, outcomes):
    server.behaviour = refuse(status)
    run = bench(*ONE, "--retries", 2, "--retry-delay", 0, status=1)
    assert run.column("outcome") == outcomes
    assert run.summary["requests"] == 1
    assert server.bodies() == [server.bodies()[0]] * len(outcomes)


def test_a_dropped_connection_is_a_failure_and_is_not_resent(bench, server):
    server.behaviour = in_turn(answer, lambda call: None, answer)
    assert bench("--concurrency", 1, "--requests", 2).column("outcome") == ["completed", "failed"]
    assert len(server.calls) == 2


@pytest.mark.parametrize(
    ("header", "flags", "pause"),
    [
        ("1", [], 1),
        ("0.05", [], 0.05),
        (formatdate(0, usegmt=True), [], 0),
        (None, [], 0.02),
        ("soon", [], 0.02),
        ("3600", ["--ignore-retry-after"], 0.02),
    ],
)
def test_a_retry_honours_retry_after(bench, server, header, flags, pause):
    server.behaviour = in_turn(refuse(retry_after=header), answer)
    run = bench(*ONE, "--retries", 5, "--retry-delay", 0.02, *flags)
    assert run.column("outcome") == ["refused", "completed"]
    assert pause_before_retry(run) == pause
    assert run.tries[1]["sent"] >= run.tries[1]["planned"]
    assert run.summary["ttft_with_retries"]["max"] == pytest.approx(run.tries[1]["first_token"], abs=1e-5)


def send_only_the_role(call):
    call.stream([chat_delta({"role": "assistant", "content": ""})], ends=False)
    call.wait_for_hang_up()


@pytest.mark.parametrize("behaviour", [stay_silent, send_only_the_role])
def test_a_client_with_no_token_hangs_up_and_retries(bench, server, behaviour):
    server.behaviour = behaviour
    run = bench(*ONE, "--chat", "--patience", 0.5, "--retries", 1, "--retry-delay", 0.01, status=1)
    assert run.column("outcome") == ["gave_up", "gave_up"]
    assert pause_before_retry(run) == 0.01
    wait_until(lambda: len(server.hang_ups) == 2)


def test_patience_ends_with_the_first_token(bench, server):
    def answer_once_a_later_client_gave_up(call):
        call.stream([token("a")], ends=False)
        wait_until(lambda: server.hang_ups)
        time.sleep(0.05)
        call.send_events([finish(), DONE])

    server.behaviour = in_turn(answer_once_a_later_client_gave_up, stay_silent)
    run = bench("--concurrency", 2, "--requests", 2, "--patience", 1)
    assert sorted(run.column("outcome")) == ["completed", "gave_up"]


def test_an_interrupted_run_still_reports(server, tmp_path):
    server.behaviour = in_turn(answer, stay_silent)
    command = [BATON, "bench", "--url", server.url, "--concurrency", "1", "--json", tmp_path / "run.json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(server.calls) == 2)
        process.send_signal(signal.SIGINT)
        assert "1 completed, 1 interrupted" in process.communicate(timeout=PATIENCE)[0]
    assert process.returncode == 130
    assert json.loads((tmp_path / "run.json").read_text())["interrupted"] is True


def test_no_server(tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        run = BenchRun(url, tmp_path / "run.json", status=1)
    assert f"no answer from {url}/v1/models" in run.stderr
    assert run.result is None
