"""Checks a cluster's tokens and logprobs on the tiny test models against those recorded from transformers."""

import array
import http.client
import json
import math
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from lib.baton_up import HOST, MODEL_NAME, Cluster, baton_up

# A logit may be off by 2e-4. A logprob is a logit minus a log-sum-exp, so it may be off by twice as much.
TOLERANCE = 4e-4
PATIENCE = 60


class Golden:
    def __init__(self, folder: Path) -> None:
        recorded = json.loads((folder / "golden.json").read_text(encoding="utf-8"))
        self.prompt: list[int] = recorded["prompt"]
        self.tokens: list[int] = recorded["tokens"]
        file = (folder / "golden.safetensors").read_bytes()
        start = 8 + int.from_bytes(file[:8], "little")
        entry = json.loads(file[8:start])["logits"]
        first, end = entry["data_offsets"]
        self.vocabulary: int = entry["shape"][-1]
        self.logits = array.array("f", file[start + first : start + end])

    def logprob(self, index: int) -> float:
        first = (len(self.prompt) - 1 + index) * self.vocabulary
        logits = self.logits[first : first + self.vocabulary]
        return logits[self.tokens[index]] - math.log(sum(map(math.exp, logits)))

    def largest_error(self, answer: list[tuple[int, float]]) -> float:
        if [token for token, _ in answer] != self.tokens:
            raise RuntimeError("the tokens are not those of transformers")
        error = max(abs(logprob - self.logprob(index)) for index, (_, logprob) in enumerate(answer))
        if not error <= TOLERANCE:
            raise RuntimeError(f"a logprob is off by {error:.1e}")
        return error


def stream(cluster: Cluster, prompt: list[int], tokens: int) -> Iterator[tuple[int, float]]:
    """Yields each token of a greedy completion, with its logprob."""
    request = {
        "model": MODEL_NAME,
        "prompt": prompt,
        "max_tokens": tokens,
        "temperature": 0,
        "ignore_eos": True,
    }
    request |= {"stream": True, "logprobs": 0, "return_token_ids": True}
    with closing(http.client.HTTPConnection(HOST, cluster.port, timeout=PATIENCE)) as connection:
        connection.request("POST", "/v1/completions", json.dumps(request))
        response = connection.getresponse()
        if response.status != 200:
            raise RuntimeError(f"baton answered {response.status}: {response.read().decode()}")
        for line in response:
            event = json.loads(line.removeprefix(b"data: ")) if line.startswith(b"data: {") else {}
            if "error" in event:
                raise RuntimeError(event["error"]["message"])
            for choice in event.get("choices", []):
                if choice.get("token_ids"):
                    yield from zip(choice["token_ids"], choice["logprobs"]["token_logprobs"], strict=True)


def groups(device: str, tp: int) -> str:
    keys = f'device = "{device}"\ntp = {tp}\nthreads = 1\nkv_tokens = 4096\nchunk_tokens = 100\n'
    keys += "max_running_requests = 2\n"
    return "".join(f'[[group]]\nrole = "{role}"\n{keys}' for role in ("prefill", "decode"))


def check_fixture(folder: Path, device: str, tp: int, log: Path) -> float:
    """Serves the fixture, checks its answer, and returns the largest error in a logprob."""
    golden = Golden(folder)
    with baton_up(str(folder), groups(device, tp), log, 'kv_dtype = "f32"\nindex_dtype = "f32"') as cluster:
        return golden.largest_error(list(stream(cluster, golden.prompt, len(golden.tokens))))
