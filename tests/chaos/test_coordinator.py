"""On one host, the coordinator's death is a pause."""

import pytest
from cluster import pair, wait_until
from faults import freeze, reset_link
from streams import ENDLESS, request


@pytest.mark.parametrize("fault", ["killed", "frozen"])
def test_streams_and_caches_outlive_the_coordinator(start_cluster, goes_on_the_same, cold, fault):
    cluster = start_cluster(pair(1, 2), recovery={"watchdog": "2s", "max_attempts": 1})
    earlier = request(200, 4, seed=5)
    cluster.answer(earlier)
    streams = [cluster.send(request(70, ENDLESS, seed)).read(3) for seed in (0, 1)]
    cluster.kill("front/router") if fault == "killed" else freeze(cluster.pid("front/router"))
    meanwhile = cluster.send(earlier)
    assert meanwhile.finish() == cold(earlier)
    assert cluster.ending(meanwhile)["cached_tokens"] == "192"
    goes_on_the_same(cluster, streams, [2, 2])
    assert cluster.restarts() == {"coordinator": 1}


def test_a_lost_link_to_the_coordinator_restarts_nothing(start_cluster, goes_on_the_same):
    cluster = start_cluster(pair())
    stream = cluster.send(request(70, ENDLESS, seed=1)).read(3)
    reset_link(cluster.pid("front/router"), cluster.pid("front/gateway"))
    wait_until(lambda: "front/room/2" in cluster.actors())
    goes_on_the_same(cluster, [stream], [2], after_restart=False)
    assert cluster.restarts() == {}
