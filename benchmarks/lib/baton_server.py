"""Serves a model from one `mixed` group, and times it as an HTTP client does."""

import http.client
import json
import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from lib.baton_up import HOST, MODEL_NAME, baton_up
from lib.work import Work

TIMEOUT_SECONDS = 3600


def token_times(port: int, prompt: list[int], tokens: int) -> list[float]:
    """Returns each token's arrival time. An event can carry several tokens, so we count its logprobs."""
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
    with closing(http.client.HTTPConnection(HOST, port, timeout=TIMEOUT_SECONDS)) as connection:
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


class BatonClient:
    def __init__(self, port: int, vocab_size: int) -> None:
        self.port = port
        self.vocab_size = vocab_size
        # Every prompt is new, so that the prefix cache never hits.
        self.random = random.Random(0)

    def tokens_per_second(self, work: Work) -> float:
        prompts = [
            self.random.choices(range(self.vocab_size), k=work.prompt_tokens) for _ in range(work.streams)
        ]
        sent = time.perf_counter()
        with ThreadPoolExecutor(work.streams) as pool:
            streams = list(pool.map(lambda prompt: token_times(self.port, prompt, work.steps + 1), prompts))
        prefilled = max(times[0] for times in streams)
        if not work.steps:
            return work.streams * work.prompt_tokens / (prefilled - sent)
        # The step that ends the last prefill also gives the other streams a token, which may arrive a moment
        # later. So one token of each stream that began earlier is not counted.
        later = sum(at > prefilled for times in streams for at in times[1:])
        decoded = later - sum(times[0] < prefilled for times in streams)
        return decoded / (max(times[-1] for times in streams) - prefilled)


@contextmanager
def serve(model: Path, scratch: Path, threads: int, quantization: str) -> Iterator[BatonClient]:
    vocab_size = json.loads((model / "config.json").read_text(encoding="utf-8-sig"))["vocab_size"]
    group = f'[[group]]\nrole = "mixed"\ndevice = "cpu"\nthreads = {threads}'
    keys = f'quantization = "{quantization}"'
    with baton_up(str(model), group, scratch / "baton.log", keys) as cluster:
        yield BatonClient(cluster.port, vocab_size)
