"""Sends streamed requests together, and notes when each one's first event and its end come."""

import http.client
import io
import json
import select
import socket
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, cast

from lib.bare_client import PATIENCE_SECONDS, connect
from lib.baton_server import LAZY_BYTES
from lib.baton_up import HOST


class TimedStream:
    """After its first event it seldom wakes the client, which shares its cores with the server."""

    def __init__(self, connection: socket.socket, path: str, body: Mapping[str, object]) -> None:
        self.connection = connection
        self.received = b""
        self.first_event_at = 0.0
        self.ended_at = 0.0
        content = json.dumps({"stream": True, **body}).encode()
        head = (
            f"POST {path} HTTP/1.1\r\nHost: {HOST}\r\nConnection: close\r\nContent-Type: application/json\r\n"
        )
        connection.sendall(f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content)

    def read(self) -> None:
        data = self.connection.recv(1 << 20, socket.MSG_DONTWAIT)
        now = time.perf_counter()
        self.received += data
        if not data:
            self.ended_at = now
        elif not self.first_event_at and b"data: " in self.received:
            self.first_event_at = now
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, LAZY_BYTES)

    def makefile(self, _mode: str) -> io.BytesIO:
        """Lets http.client parse what was received."""
        return io.BytesIO(self.received)

    def events(self) -> list[dict[str, Any]]:
        response = http.client.HTTPResponse(cast(socket.socket, self))
        response.begin()
        body = response.read()
        events = [json.loads(line[6:]) for line in body.splitlines() if line.startswith(b"data: {")]
        if not events or "error" in events[-1]:
            raise RuntimeError(
                f"the server answered {response.status}: {body[-500:].decode(errors='replace')}"
            )
        return events


def stream_together(port: int, path: str, bodies: Sequence[Mapping[str, object]]) -> list[TimedStream]:
    with ExitStack() as stack:
        connections = [stack.enter_context(connect(port)) for _ in bodies]
        streams = {
            each: TimedStream(each, path, body) for each, body in zip(connections, bodies, strict=True)
        }
        while unfinished := [each for each, stream in streams.items() if not stream.ended_at]:
            ready, _, _ = select.select(unfinished, [], [], PATIENCE_SECONDS)
            if not ready:
                raise RuntimeError(f"the server sent nothing for {PATIENCE_SECONDS} s")
            for connection in ready:
                streams[connection].read()
    return list(streams.values())
