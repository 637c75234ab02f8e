"""Measures what spans cost, in turns on clusters with no collector, a live, a dead and a hanging one."""

import argparse
import socket
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer

from lib.bare_client import Reply, connect, streamed_request
from lib.baton_up import BUILD, DEFAULT_MODEL, HOST, Cluster, baton_up
from lib.load import LIMITS_OFF
from lib.table import print_table
from lib.usage import cpu_time, peak_resident_bytes

CLIENTS = 32
WAVES = 20
# Spans cost the same for every request, so short requests on a device that computes nothing show it best.
TOKENS = 8
GROUPS = "".join(f'[[group]]\nrole = "{role}"\ndevice = "dummy"\n' for role in ("prefill", "decode"))
SETTLE_SECONDS = 0.3  # For the last spans of a turn to be sent.


class Sink(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        pass


@contextmanager
def collector_ports() -> Iterator[dict[str, int | None]]:
    with (
        HTTPServer((HOST, 0), Sink) as live,
        socket.socket() as dead,
        socket.create_server((HOST, 0)) as hanging,
    ):
        dead.bind((HOST, 0))
        threading.Thread(target=live.serve_forever).start()
        try:
            yield {
                "Off": None,
                "Live": live.server_port,
                "Dead": dead.getsockname()[1],
                "Hanging": hanging.getsockname()[1],
            }
        finally:
            live.shutdown()


@dataclass
class Subject:
    cluster: Cluster
    gateway: int  # Its process id.
    rates: list[float] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)  # For each request.

    def take_turn(self) -> None:
        request = streamed_request({"prompt": list(range(16))}, TOKENS)
        with ExitStack() as stack, cpu_time({"front": self.gateway}) as spent:
            connections = [stack.enter_context(connect(self.cluster.port)) for _ in range(CLIENTS)]
            start = time.perf_counter()
            for _ in range(WAVES):
                for connection in connections:
                    connection.sendall(request)
                for reply in map(Reply, connections):
                    reply.read_what_came()
                    reply.times(TOKENS)
            self.rates.append(CLIENTS * WAVES / (time.perf_counter() - start))
            time.sleep(SETTLE_SECONDS)
        self.cpu_seconds.append(spent.seconds() / (CLIENTS * WAVES))

    def figures(self, off: "Subject") -> dict[str, str]:
        lower, median, upper = statistics.quantiles(
            own / its for own, its in zip(self.rates, off.rates, strict=True)
        )
        return {
            "Requests a second": f"{statistics.median(self.rates):,.0f}",
            "Of the rate with none, and its quartiles": f"{median:.0%} ({lower:.0%} to {upper:.0%})",
            "The gateway's CPU time for a request": f"{1e6 * statistics.median(self.cpu_seconds):.0f} µs",
            "The gateway's peak memory": f"{peak_resident_bytes(self.gateway) / 1e6:.0f} MB",
            "Spans exported": f"{self.cluster.total('baton_spans_exported_total'):,.0f}",
            "Spans dropped": f"{self.cluster.total('baton_spans_dropped_total'):,.0f}",
        }


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="spans", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a hub name or a folder")
    parser.add_argument("--rounds", type=int, default=24, help=f"each has {CLIENTS * WAVES} requests")
    arguments = parser.parse_args()
    with collector_ports() as ports, ExitStack() as stack:
        subjects = {}
        for name, port in ports.items():
            keys = f'otlp_endpoint = "http://{HOST}:{port}"' if port else ""
            log = BUILD / f"spans-{name.lower()}.log"
            cluster = stack.enter_context(
                baton_up(arguments.model, GROUPS + LIMITS_OFF, log, 'load_format = "dummy"', server_keys=keys)
            )
            subjects[name] = Subject(cluster, cluster.pid("front/gateway"))
        order = list(subjects.values())
        for round_ in range(arguments.rounds):
            first = round_ % len(order)
            for subject in order[first:] + order[:first]:
                subject.take_turn()
        print_table("Collector", {name: each.figures(subjects["Off"]) for name, each in subjects.items()})


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"spans: {error}")
