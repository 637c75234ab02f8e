"""Fixtures that bring a cluster to a chosen moment, and compare what comes after with a cold run."""

from contextlib import ExitStack, contextmanager

import pytest
from cluster import wait_until
from faults import frozen

PAGE_TOKENS = 32


@pytest.fixture
def goes_on_the_same(cold):
    """For endless streams: reads each to well past where it was at the failure, and hangs up."""

    def check(cluster, streams, attempts, after_restart=True):
        if max(attempts) > 1 and after_restart:
            cluster.wait_for_log(" restarts: | keeps failing")
        # The oldest stream resumes first, and its pages then cover more than any has emitted.
        length = PAGE_TOKENS * wait_until(lambda: cluster.console("audit")["leased_pages"], cluster.log)
        for stream in streams:
            stream.read(length).hang_up()
        assert [int(cluster.ending(stream)["attempts"]) for stream in streams] == attempts
        for stream in streams:
            assert stream.tokens == cold(stream.body | {"max_tokens": len(stream.tokens)})

    return check


@pytest.fixture
def stalled_handoff():
    """Yields a stream whose prefill is over, and whose KV decode's frozen rank 1 has yet to take."""

    @contextmanager
    def stall(cluster, body):
        prefill, decode = cluster.pid("prefill-0/rank-1"), cluster.pid("decode-0/rank-1")
        with ExitStack() as decode_frozen:
            with frozen(prefill):
                stream = cluster.send(body)
                cluster.wait_for_sequences("prefill-0", 1)
                decode_frozen.enter_context(frozen(decode))
            yield stream.read(1)

    return stall
