"""Serves a model from one `mixed` group, and times it as an HTTP client does."""

import http.client
import json
import random
import socket
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from work import Work

HOST = "127.0.0.1"
MODEL_NAME = "benchmark"
TIMEOUT_SECONDS = 600


class BatonClient:
    def __init__(self, port: int, vocab_size: int) -> None:
        self.port = port
        self.vocab_size = vocab_size
        # Every prompt is new, so that no cache of prefixes can help.
        self.random = random.Random(0)

    def connect(self) -> closing[http.client.HTTPConnection]:
        return closing(http.client.HTTPConnection(HOST, self.port, timeout=TIMEOUT_SECONDS))

    def is_healthy(self) -> bool:
        try:
            with self.connect() as connection:
                connection.request("GET", "/health")
                return connection.getresponse().status == 200
        except ConnectionError:
            return False

    def token_times(self, prompt: list[int], tokens: int) -> list[float]:
        """When each token arrived. An event's logprobs say how many tokens it carries."""
        request = {
            "model": MODEL_NAME,
            "prompt": prompt,
            "max_tokens": tokens,
            "temperature": 0,
            "logprobs": 0,
            "ignore_eos": True,
            "stream": True,
        }
        times: list[float] = []
        with self.connect() as connection:
            connection.request(
                "POST", "/v1/completions", json.dumps(request), {"Content-Type": "application/json"}
            )
            response = connection.getresponse()
            if response.status != 200:
                raise RuntimeError(f"baton answered {response.status}: {response.read().decode()}")
            for line in response:
                if line.startswith(b"data: {"):
                    for choice in json.loads(line.removeprefix(b"data: ")).get("choices", []):
                        times += [time.perf_counter()] * len((choice.get("logprobs") or {}).get("tokens", []))
        if len(times) != tokens:
            raise RuntimeError(f"baton streamed {len(times)} of {tokens} tokens")
        return times

    def tokens_per_second(self, work: Work) -> float:
        prompts = [
            self.random.choices(range(self.vocab_size), k=work.prompt_tokens) for _ in range(work.streams)
        ]
        sent = time.perf_counter()
        with ThreadPoolExecutor(work.streams) as pool:
            streams = list(pool.map(lambda prompt: self.token_times(prompt, work.steps + 1), prompts))
        prefilled = max(times[0] for times in streams)
        if not work.steps:
            return work.streams * work.prompt_tokens / (prefilled - sent)
        # The step that ends the last prefill also gives the other streams a token, which may arrive a moment
        # later. So one token of each stream that began earlier is not counted.
        later = sum(at > prefilled for times in streams for at in times[1:])
        decoded = later - sum(times[0] < prefilled for times in streams)
        return decoded / (max(times[-1] for times in streams) - prefilled)


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def cluster_config(model: Path, port: int, threads: int) -> str:
    return f"""
[model]
path = {json.dumps(str(model), ensure_ascii=False)}
name = "{MODEL_NAME}"

[server]
host = "{HOST}"
port = {port}

[cluster]
state_dir = "state"

[[group]]
role = "mixed"
device = "cpu"
threads = {threads}
"""


@contextmanager
def serve(program: Path, model: Path, scratch: Path, threads: int) -> Iterator[BatonClient]:
    vocab_size = json.loads((model / "config.json").read_text(encoding="utf-8-sig"))["vocab_size"]
    client = BatonClient(free_port(), vocab_size)
    config = scratch / "cluster.toml"
    config.write_text(cluster_config(model, client.port, threads), encoding="utf-8")
    log = scratch / "baton.log"
    with log.open("w") as log_file, subprocess.Popen([program, "up", config], stderr=log_file) as server:
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not client.is_healthy():
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"baton did not start:\n{log.read_text()}")
                time.sleep(0.1)
            yield client
        finally:
            server.terminate()
