"""Fixtures that bring a cluster to a chosen moment, and compare what comes after with a cold run."""

from contextlib import ExitStack, contextmanager

import pytest
from faults import frozen


@pytest.fixture
def goes_on_the_same(go_on_the_same):
    """As go_on_the_same, after the supervisor has seen the failure. It also checks each stream's attempts."""

    def check(cluster, streams, attempts, after_restart=True):
        is_retried = max(attempts) > 1
        if is_retried and after_restart:
            cluster.wait_for_log(" restarts: | keeps failing")
        assert go_on_the_same(cluster, streams, retried=any if is_retried else None) == attempts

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
