"""Serves a model from one `mixed` group, and times it as an HTTP client does."""

import json
import random
import re
import select
import socket
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from pathlib import Path

from lib.baton_up import HOST, MODEL_NAME, baton_up
from lib.work import Work

TIMEOUT_SECONDS = 3600
# The bytes that may wait in a socket before a client that is in no hurry reads them.
LAZY_BYTES = 1 << 14


class Stream:
    """Notes when each piece of a reply comes, and parses them later, to leave the CPU to the server."""

    def __init__(self, connection: socket.socket, prompt: list[int], tokens: int) -> None:
        self.connection = connection
        self.tokens = tokens
        self.pieces: list[tuple[float, bytes]] = []
        options = {"temperature": 0, "logprobs": 0, "ignore_eos": True, "stream": True}
        body = json.dumps({"model": MODEL_NAME, "prompt": prompt, "max_tokens": tokens, **options}).encode()
        head = f"POST /v1/completions HTTP/1.1\r\nHost: {HOST}\r\nConnection: close\r\n"
        connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)

    def read(self) -> bool:
        """Returns whether the reply goes on."""
        data = self.connection.recv(1 << 20)
        self.pieces.append((time.perf_counter(), data))
        return bool(data)

    def token_times(self) -> list[float]:
        """An event can carry several tokens, so we count its logprobs."""
        reply = b"".join(data for _, data in self.pieces)
        ends = list(accumulate(len(data) for _, data in self.pieces))
        times: list[float] = []
        for event in re.finditer(rb"^data: (\{.*)$", reply, re.MULTILINE):
            for choice in json.loads(event[1]).get("choices", []):
                count = len((choice.get("logprobs") or {}).get("tokens", []))
                times += [self.pieces[bisect_left(ends, event.end())][0]] * count
        if len(times) != self.tokens:
            raise RuntimeError(f"baton streamed {len(times)} of {self.tokens} tokens: {reply[-500:]!r}")
        return times


def times_of_streams(
    port: int, prompts: Sequence[list[int]], tokens: int, is_lazy: bool
) -> list[list[float]]:
    """Returns each token's arrival time.

    Once every stream has begun, a lazy client seldom wakes until a stream ends. So it takes almost no time
    from a server on the same cores, and only the last of the later times is exact.
    """
    with ExitStack() as stack:
        connections = [stack.enter_context(socket.create_connection((HOST, port))) for _ in prompts]
        streams = [Stream(each, prompt, tokens) for each, prompt in zip(connections, prompts, strict=True)]
        unfinished = {stream.connection: stream for stream in streams}
        while unfinished:
            ready, _, _ = select.select(list(unfinished), [], [], TIMEOUT_SECONDS)
            if not ready:
                raise RuntimeError(f"baton sent nothing for {TIMEOUT_SECONDS} s")
            for connection in ready:
                if not unfinished[connection].read():
                    del unfinished[connection]
            if is_lazy and all(stream.pieces for stream in streams):
                is_lazy = False
                for connection in unfinished:
                    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, LAZY_BYTES)
    return [stream.token_times() for stream in streams]


def token_times(port: int, prompt: list[int], tokens: int) -> list[float]:
    return times_of_streams(port, [prompt], tokens, is_lazy=False)[0]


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
        streams = times_of_streams(self.port, prompts, work.steps + 1, is_lazy=True)
        prefilled = max(times[0] for times in streams)
        if not work.steps:
            return work.streams * work.prompt_tokens / (prefilled - sent)
        # The step that ends the last prefill also gives the other streams a token, which may arrive a moment
        # later. So one token of each stream that began earlier is not counted.
        later = sum(at > prefilled for times in streams for at in times[1:])
        decoded = later - sum(times[0] < prefilled for times in streams)
        return decoded / (max(times[-1] for times in streams) - prefilled)


@contextmanager
def serve(model: Path, scratch: Path, threads: int, work: Work) -> Iterator[BatonClient]:
    """The KV pool has the size that the peers get, and is warm: a fresh page costs a page fault."""
    vocab_size = json.loads((model / "config.json").read_text(encoding="utf-8-sig"))["vocab_size"]
    group = f'[[group]]\nrole = "mixed"\ndevice = "cpu"\nthreads = {threads}\nkv_tokens = {work.kv_tokens}'
    keys = f'quantization = "{work.quantization}"\ncontext_length = {work.kv_tokens // work.streams}'
    with baton_up(str(model), group, scratch / "baton.log", keys) as cluster:
        client = BatonClient(cluster.port, vocab_size)
        client.tokens_per_second(work)
        yield client
