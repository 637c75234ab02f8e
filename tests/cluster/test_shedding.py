"""Under a flood the queue is kept short, and the gateway refuses before it tokenizes."""

import pytest
from cluster import pair, wait_until
from streams import RefusedError, request

ENDLESS = 30000


def test_the_queue_sees_the_first_refusal_and_the_gateway_makes_the_rest(start_cluster):
    """A refusal starts the shedding, so one that the queue never heard of would leave it long."""
    limits = {"max_queued_requests": 1, "max_wait": "10m"}
    cluster = start_cluster(pair(max_running_requests=1), admission=limits)
    running = cluster.send(request(10, ENDLESS)).read(1)
    queued = cluster.send(request(10, 2))
    cluster.wait_for_audit(live_requests=2)

    def is_refused_by_the_gateway():
        with pytest.raises(RefusedError, match="429"):
            cluster.answer(request(10, 2))
        return "cause=overloaded status=429" in cluster.log()

    assert not is_refused_by_the_gateway()
    cluster.wait_for_log("cause=overloaded prompt_tokens=10")
    wait_until(is_refused_by_the_gateway)
    running.hang_up()
    assert len(queued.finish()) == 2
    cluster.wait_until_clean()
    assert len(cluster.answer(request(10, 2))) == 2
