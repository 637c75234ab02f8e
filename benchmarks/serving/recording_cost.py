"""Measures the flight recorder's overhead by alternating between a cluster with it and one without."""

import argparse
import statistics
import subprocess
import sys

from lib.baton_server import BatonClient
from lib.baton_up import BUILD, DEFAULT_MODEL, baton_up
from lib.table import print_table
from lib.work import Work

VOCABULARY = 256  # Every model has at least this many token ids.
# Every step costs the same to record, so short steps show the overhead best. The runs are short too, so that
# noise on the machine affects both clusters alike.
WORKS = [
    Work("One stream", prompt_tokens=8, steps=24),
    Work("16 streams", prompt_tokens=8, steps=12, streams=16),
]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="recording", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a hub name or a folder")
    parser.add_argument("--rounds", type=int, default=60, help="of each work")
    return parser.parse_args()


def ratios(work: Work, on: BatonClient, off: BatonClient, rounds: int) -> dict[str, str]:
    pairs = []
    for round_ in range(rounds):
        rates = {
            client: client.tokens_per_second(work) for client in ((on, off) if round_ % 2 else (off, on))
        }
        pairs.append(rates[on] / rates[off])
    lower, median, upper = statistics.quantiles(pairs)
    return {"Median": f"{median:.1%}", "Quartiles": f"{lower:.1%} to {upper:.1%}"}


def main() -> None:
    arguments = parse_arguments()
    with (
        baton_up(arguments.model, "", BUILD / "recording-on.log") as on,
        baton_up(arguments.model, "[cluster]\nrecord = false", BUILD / "recording-off.log") as off,
    ):
        clients = BatonClient(on.port, VOCABULARY), BatonClient(off.port, VOCABULARY)
        columns = {work.title: ratios(work, *clients, arguments.rounds) for work in WORKS}
    print_table("Decode rate with the recorder, of that without", columns)


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"recording: {error}")
