"""`baton verify`, against servers that read their prompts as told, and against baton."""

import json
import re
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cluster import mixed, pair, run_baton
from paths import FIXTURES

LIMIT = 20000


def completion(prompt, memory, logprob, token_bytes):
    """Of a model that sees only its prompt's last `memory` tokens."""
    question = prompt.rpartition("Answer: ")[2]
    found = re.search(re.escape(question) + r"( \d+)", prompt[-memory * token_bytes :])
    text = found[1] if found else " unknown"
    logprobs = {"tokens": [text], "token_logprobs": [logprob], "top_logprobs": [{text: logprob, " the": -9}]}
    usage = {"prompt_tokens": len(prompt) // token_bytes}
    return {"choices": [{"text": text, "logprobs": logprobs}], "usage": usage}


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(memory=LIMIT, logprob=-0.1, token_bytes=4, limit=LIMIT, refusals=0, real_limit=LIMIT):
            statuses = iter([429] * refusals)

            class Handler(BaseHTTPRequestHandler):
                def do_GET(self):
                    self.answer({"data": [{"id": "model", "max_model_len": limit}]})

                def do_POST(self):
                    prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["prompt"]
                    fits = len(prompt) // token_bytes <= real_limit
                    self.answer(completion(prompt, memory, logprob, token_bytes), 200 if fits else 400)

                def answer(self, body, status=200):
                    self.send_response(next(statuses, status))
                    self.send_header("Retry-After", "0")
                    self.end_headers()
                    self.wfile.write(json.dumps(body).encode())

            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            stack.callback(server.shutdown)
            return f"http://127.0.0.1:{server.server_port}"

        yield start


def verify(url, *flags):
    result = run_baton("verify", "--url", url, "--json", *flags)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 1)
    return report


def test_full_recall_passes_at_lengths_up_to_the_limit(serve):
    report = verify(serve())
    assert report["ok"]
    for length, wanted in zip(report["lengths"], [1024, 4096, 16384, LIMIT], strict=True):
        assert 0.97 * wanted - 100 < length["prompt_tokens"] <= wanted - 16
        assert length["recalled"] == [True] * 8


def test_lost_recall_shows_where_it_was_lost(serve):
    short, long = verify(serve(memory=5000), "--lengths", "4000,10000")["lengths"]
    assert short["failures"] == []
    assert long["recalled"] == [False] * 4 + [True] * 4
    assert long["failures"] == ["recall is below --min-recall"]


@pytest.mark.parametrize(
    ("other", "difference"), [({}, 0), ({"logprob": -0.9}, 0.8), ({"memory": 500}, 8.9)], ids=str
)
def test_logprobs_are_compared(serve, other, difference):
    report = verify(serve(), "--against", serve(**other), "--lengths", "2000")
    assert report["lengths"][0]["largest_difference"] == pytest.approx(difference)
    assert report["ok"] == (difference == 0)


def test_a_busy_server_is_asked_again_within_the_others_limit(serve):
    report = verify(serve(refusals=3), "--against", serve(limit=2000))
    assert report["ok"]
    assert [length["prompt_tokens"] // 1024 for length in report["lengths"]] == [0, 1]


def test_an_error_at_one_length_keeps_the_others(serve):
    report = verify(serve(real_limit=5000), "--lengths", "4000,10000")
    assert [length["recalled"] for length in report["lengths"]] == [[True] * 8]
    assert "answered 400" in report["error"]


def test_mistakes_are_named(serve):
    for flags, complaint in (
        (["--url", serve(), "--lengths", "30000"], "past the context limit of 20000"),
        (["--url", serve(), "--lengths", "50"], "lower --facts"),
        (["--url", serve(refusals=20)], "answered 429"),
        (["--url", serve(limit=None)], "give --lengths"),
        (["--url", serve(), "--against", serve(token_bytes=3)], "tokenize differently"),
    ):
        result = run_baton("verify", *flags)
        assert result.returncode == 1
        assert complaint in result.stderr


def test_two_clusters_agree_and_random_weights_recall_nothing(start_cluster):
    path = FIXTURES / "deepseek_v4_official"
    ours, theirs = start_cluster(pair(), path), start_cluster(mixed(), path)
    lengths = verify(ours.url, "--against", theirs.url, "--facts", "2")["lengths"]
    assert [length["prompt_tokens"] // 1024 for length in lengths] == [0, 3]
    for length in lengths:
        assert length["recalled"] == [False, False]
        assert length["compared_tokens"] > 0
        assert length["largest_difference"] == 0
