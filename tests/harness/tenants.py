"""Tenants for a test's config, and clients that flood a cluster."""

import itertools
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from streams import RefusedError


def tenant(folder, name, **keys):
    """A [[tenant]] table. Its one key is its name."""
    (folder / name).write_text(f"{name}\n")
    return {"name": name, "key_file": str(folder / name), **keys}


@contextmanager
def clients(count, ask):
    """Each calls ask(turn) again and again. Yields how many calls were "served", and how many "refused"."""
    outcomes = Counter()
    counting = threading.Lock()
    turns = itertools.count()
    is_over = threading.Event()

    def work():
        while not is_over.is_set():
            outcome = "served"
            try:
                ask(next(turns))
            except RefusedError:
                outcome = "refused"
                time.sleep(0.02)
            with counting:
                outcomes[outcome] += 1

    with ThreadPoolExecutor(count) as pool:
        workers = [pool.submit(work) for _ in range(count)]
        try:
            yield outcomes
        finally:
            is_over.set()
        for worker in workers:
            worker.result()
