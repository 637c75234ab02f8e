"""A streaming client on raw sockets. It parses almost nothing, so that the server is the bottleneck."""

import json
import re
import socket
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from lib.baton_up import HOST

PATIENCE_SECONDS = 120
END_OF_BODY = b"\r\n0\r\n\r\n"
END_OF_CHUNK = b"\n\n\r\n"
# The pause between reads. Tokens collect in the sockets' buffers meanwhile, so one read gets many.
SWEEP_SECONDS = 0.02


def streamed_request(question: Mapping[str, object], tokens: int) -> bytes:
    """Builds the HTTP request. `question` holds either "messages" or "prompt", and any other fields."""
    options = {"max_tokens": tokens, "ignore_eos": True, "stream_options": {"include_usage": True}}
    body = json.dumps({"stream": True, **options, **question}).encode()
    path = "/v1/chat/completions" if "messages" in question else "/v1/completions"
    return f"POST {path} HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


def connect(port: int) -> socket.socket:
    connection = socket.create_connection((HOST, port), PATIENCE_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


class Reply:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.first_at: float | None = None  # baton sends the HTTP status with the first token.
        self.ended_at: float | None = None
        self.writes = 0
        self.tail = b""

    def read(self) -> None:
        data = self.connection.recv(1 << 16)
        now = time.perf_counter()
        if not data or (self.first_at is None and not data.startswith(b"HTTP/1.1 200")):
            raise RuntimeError(f"baton answered: {(self.tail + data).decode(errors='replace')}")
        self.first_at = self.first_at or now
        self.writes += (self.tail[1 - len(END_OF_CHUNK) :] + data).count(END_OF_CHUNK)
        self.tail = (self.tail + data[-1024:])[-1024:]
        if self.tail.endswith(END_OF_BODY):
            self.ended_at = now

    def read_what_came(self) -> None:
        try:
            while self.ended_at is None:
                self.read()
        except BlockingIOError:
            pass

    def times(self, tokens: int) -> tuple[float, float]:
        """Returns when the reply started and ended. Raises unless it had exactly `tokens` tokens."""
        if not (
            self.first_at and self.ended_at and re.search(rb'"completion_tokens":%d,' % tokens, self.tail)
        ):
            raise RuntimeError(
                f"a stream of {tokens} tokens ended with: {self.tail.decode(errors='replace')}"
            )
        return self.first_at, self.ended_at


def ask(connection: socket.socket, question: Mapping[str, object], tokens: int = 2) -> tuple[float, float]:
    """Sends one request, and returns the seconds to its first token and to its last."""
    request = streamed_request(question, tokens)
    reply = Reply(connection)
    sent = time.perf_counter()
    connection.sendall(request)
    while reply.ended_at is None:
        reply.read()
    first, last = reply.times(tokens)
    return first - sent, last - sent


@dataclass(frozen=True)
class Flood:
    tokens: int
    seconds: float  # From the first request to the last token.
    writes: int
    most_open: int  # The largest number of streams that were in progress at the same time.


def flood(port: int, streams: int, tokens: int, question: Mapping[str, object]) -> Flood:
    """Sends `streams` requests at once, and reads every reply to its end."""
    request = streamed_request(question, tokens)
    with ExitStack() as stack:
        replies = [Reply(stack.enter_context(connect(port))) for _ in range(streams)]
        sent = time.perf_counter()
        for reply in replies:
            reply.connection.sendall(request)
            reply.connection.setblocking(False)
        while any(reply.ended_at is None for reply in replies):
            if time.perf_counter() > sent + PATIENCE_SECONDS:
                raise RuntimeError(f"the streams took more than {PATIENCE_SECONDS} s")
            time.sleep(SWEEP_SECONDS)
            for reply in replies:
                reply.read_what_came()
    spans = [reply.times(tokens) for reply in replies]
    return Flood(
        tokens=streams * tokens,
        seconds=max(end for _, end in spans) - sent,
        writes=sum(reply.writes for reply in replies),
        most_open=max(sum(first <= moment <= end for first, end in spans) for moment, _ in spans),
    )
