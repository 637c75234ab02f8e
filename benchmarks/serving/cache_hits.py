"""Times the first token after a long prefix: cold, and from each tier of the cache."""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from lib.baton_server import token_times
from lib.baton_up import BUILD, DEFAULT_MODEL, Cluster, baton_up
from lib.table import print_table

VOCABULARY = 256  # Every model has at least this many token ids.
QUESTION_TOKENS = 16
LOG = BUILD / "cache.log"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="cache", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a hub name or a folder")
    parser.add_argument("--prefix", type=int, default=4096, help="tokens")
    parser.add_argument("--rounds", type=int, default=3)
    return parser.parse_args()


def new_tokens(count: int) -> list[int]:
    return random.choices(range(VOCABULARY), k=count)


def tables(prefix_tokens: int, storage: Path) -> str:
    """Returns a config whose device KV pools hold one prompt, so that each prompt evicts the one before."""
    pool = f"kv_tokens = {prefix_tokens + 2 * QUESTION_TOKENS}"
    groups = "".join(f'[[group]]\nrole = "{role}"\n{pool}\n' for role in ("prefill", "decode"))
    return f'{groups}[hicache]\nhost_size = "2GB"\nstorage_dir = {json.dumps(str(storage))}\n'


def first_token_seconds(cluster: Cluster, prefix: list[int], tier: str | None) -> float:
    """Times the first token. Raises unless the whole prefix came from `tier`; None expects no cache hit."""
    before = cluster.cached_tokens()
    sent = time.perf_counter()
    first, _ = token_times(cluster.port, prefix + new_tokens(QUESTION_TOKENS), 2)
    found = {name: count - before[name] for name, count in cluster.cached_tokens().items()}
    if found != {name: len(prefix) // 32 * 32 if name == tier else 0 for name in found}:
        raise RuntimeError(f"the prefix should have come from {tier}, but the hits were {found}")
    time.sleep(0.5)  # Gives the cache time to save this prompt's pages.
    return first - sent


def drop_from_page_cache(folder: Path) -> None:
    for path in folder.glob("v1/pages/*/*/*"):
        with path.open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def one_round(model: str, prefix_tokens: int, storage: Path) -> dict[str, float]:
    prefix = new_tokens(prefix_tokens)
    seconds = {}
    with baton_up(model, tables(prefix_tokens, storage), LOG) as cluster:
        seconds["Cold"] = first_token_seconds(cluster, prefix, None)
        seconds["Device"] = first_token_seconds(cluster, prefix, "device")
        first_token_seconds(cluster, new_tokens(prefix_tokens), None)
        seconds["Host"] = first_token_seconds(cluster, prefix, "host")
    drop_from_page_cache(storage)
    with baton_up(model, tables(prefix_tokens, storage), LOG) as cluster:
        seconds["Storage"] = first_token_seconds(cluster, prefix, "storage")
    return seconds


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory(dir=BUILD) as storage:
        rounds = [
            one_round(arguments.model, arguments.prefix, Path(storage)) for _ in range(arguments.rounds)
        ]
    medians = {tier: statistics.median(seconds[tier] for seconds in rounds) for tier in rounds[0]}
    columns = {
        tier: {"First token": f"{1000 * seconds:.0f} ms", "Times shorter": f"{medians['Cold'] / seconds:.0f}"}
        for tier, seconds in medians.items()
    }
    print_table(f"After {arguments.prefix} tokens", columns)


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"cache: {error}")
