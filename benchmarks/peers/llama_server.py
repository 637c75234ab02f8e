"""Runs llama-server on a free port of the loopback interface."""

import http.client
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from lib.baton_up import HOST, START_SECONDS

from peers.llama_peer import LlamaPeer, build_tool


def is_healthy(port: int) -> bool:
    with suppress(ConnectionError), closing(http.client.HTTPConnection(HOST, port)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


@contextmanager
def llama_server(peer: LlamaPeer, flags: Sequence[str]) -> Iterator[int]:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [str(build_tool("llama-server")), "--model", str(peer.weights("f16")), *flags]
    command += ["--host", HOST, "--port", str(port), "--threads", str(peer.threads)]
    log = peer.scratch / f"llama-server-{port}.log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not is_healthy(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"llama-server did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.1)
            yield port
        finally:
            server.terminate()
