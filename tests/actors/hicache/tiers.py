"""What the tests of the cache's tiers have in common."""

from pathlib import Path

from streams import request

PAGE_TOKENS = 32
PAGE_BYTES = 12288  # Of the tests' model.
# So patient that a busy machine costs no hit.
HICACHE = {"host_size": "16MB", "patience": "1m", "max_storage_wait": "1m"}
PATIENT = {"max_wait": "10m"}

# Nine full pages, and some tokens more.
PROMPT = request(300, 5, seed=1)
CACHED = 9 * PAGE_TOKENS


def page_files(storage):
    return sorted(Path(storage["storage_dir"]).glob("v1/pages/*/*/*"))


def next_turn(body, answer, max_tokens=5):
    return body | {"prompt": [*body["prompt"], *(token for token, *_ in answer), 7], "max_tokens": max_tokens}
