"""Each diagnosis, on a cluster that has been brought into that condition."""

import os
import signal
import time

import pytest
from cluster import mixed, pair, run_baton, wait_until
from faults import frozen, send_signal, stick_thread
from streams import ENDLESS, ENDLESS_WAIT, SLOW_DUMMY, request

NO_WATCHDOG = {"watchdog": "10m"}


def findings_of(cluster):
    return {finding["cause"]: finding["actors"] for finding in cluster.poll("why")["findings"]}


def wait_for_findings(cluster, **wanted):
    wait_until(lambda: findings_of(cluster) == wanted, lambda: cluster.console("why"))


def hang_up(streams):
    for stream in streams:
        stream.hang_up()


def test_nothing_is_wrong_with_a_cluster_that_serves(start_cluster):
    cluster = start_cluster(pair(2, 2))
    stream = cluster.send(request(100, ENDLESS)).read(50)
    text = run_baton("console", cluster.config, "-c", "why").stdout
    stream.hang_up()
    assert text.startswith("Nothing is wrong. Live requests: 1.")
    assert not any(path in text for path in cluster.actors())


@pytest.mark.parametrize("path", ["decode-0/rank-1", "prefill-0/rank-0", "front"])
def test_a_frozen_process_is_the_only_one_named(start_cluster, path):
    cluster = start_cluster(pair(2, 2, **SLOW_DUMMY), recovery=NO_WATCHDOG)
    stream = cluster.send(request(100, ENDLESS)).read(2)
    others = [other for other in cluster.actors() if "/rank-" in other and not other.startswith(path)]
    with frozen(cluster.pid(path)):
        assert findings_of(cluster) == {"frozen": [path]}
        text = run_baton("console", cluster.config, "-c", "why").stdout
    stream.hang_up()
    assert path in text
    assert not any(other in text for other in others)


def test_a_slow_rank(start_cluster, keep_doing):
    cluster = start_cluster(mixed(tp=2), recovery=NO_WATCHDOG, cluster={"prefix_cache": False})
    rank = cluster.pid("mixed-0/rank-1")

    def throttle(_):
        send_signal(rank, signal.SIGSTOP)
        time.sleep(0.2)
        send_signal(rank, signal.SIGCONT)
        time.sleep(0.01)

    keep_doing(throttle)
    stream = cluster.send(request(ENDLESS, 1))
    wait_for_findings(cluster, slow_rank=["mixed-0/rank-1"])
    stream.hang_up()


@pytest.mark.parametrize("is_first", [False, True])
def test_a_stuck_step(start_cluster, is_first):
    cluster = start_cluster(mixed(), recovery=NO_WATCHDOG)
    if not is_first:
        cluster.answer(request(10, 5))
        cluster.wait_until_clean()
    stick_thread(cluster.pid("mixed-0/rank-0"), "baton-steps")
    stream = cluster.send(request(10, ENDLESS))
    wait_for_findings(cluster, slow_rank=["mixed-0"])
    cluster.console("restart mixed-0")
    stream.hang_up()


def test_a_spare_group_that_is_drained_is_no_cause(start_cluster):
    cluster = start_cluster(mixed(replicas=2), recovery=NO_WATCHDOG)
    cluster.console("drain mixed-0")
    assert findings_of(cluster) == {}
    with frozen(cluster.pid("front")):
        assert findings_of(cluster) == {"frozen": ["front"]}


def test_a_crash_loop(start_cluster):
    cluster = start_cluster(pair())
    for kills in range(1, 4):
        cluster.kill("decode-0/rank-0")
        cluster.wait_for_log(rf"(?s)(decode-0 is back.*){{{kills}}}")
    (finding,) = cluster.console("why")["findings"]
    assert (finding["cause"], finding["actors"]) == ("crash_loop", ["decode-0"])
    assert "killed by SIGKILL" in finding["what"]


def test_a_slow_handoff(start_cluster):
    cluster = start_cluster(pair(), recovery={"handoff_timeout": "10m"})
    stick_thread(cluster.pid("decode-0/rank-0"), "baton-transfers")
    stream = cluster.send(request(100, 2)).read(1)
    wait_for_findings(cluster, slow_handoff=["prefill-0", "decode-0"])
    cluster.console("restart decode-0")
    assert len(stream.finish()) == 2


def test_prefill_is_overloaded(start_cluster):
    cluster = start_cluster(pair(kv_tokens=20 * ENDLESS), admission={"enabled": False})
    streams = [cluster.send(request(ENDLESS, 2, seed)) for seed in range(10)]
    wait_for_findings(cluster, prefill_overload=["prefill-0"])
    assert "limits are off" in cluster.console("why")["findings"][0]["advice"]
    hang_up(streams)


@pytest.mark.parametrize(
    ("keys", "cause"), [({"kv_tokens": 32768}, "decode_pages"), ({"max_running_requests": 1}, "decode_slots")]
)
def test_decode_has_no_room(start_cluster, keys, cause):
    groups = [{"role": "prefill", **SLOW_DUMMY}, {"role": "decode", **SLOW_DUMMY, **keys}]
    cluster = start_cluster(groups, admission=ENDLESS_WAIT)
    streams = [cluster.send(request(1000, ENDLESS)).read(1), cluster.send(request(32000, 2, seed=2))]
    wait_for_findings(cluster, **{cause: ["decode-0"]})
    hang_up(streams)


@pytest.mark.parametrize(("lengths", "stage"), [((ENDLESS, 2), "prefilling"), ((2, ENDLESS), "decoding")])
def test_clients_give_up(start_cluster, lengths, stage):
    cluster = start_cluster(pair())
    for seed in range(3):
        stream = cluster.send(request(*lengths, seed, stream=False))
        wait_until(lambda: cluster.metrics()[f'baton_requests_live{{stage="{stage}"}}'])
        stream.hang_up()
        cluster.wait_until_clean()
    assert findings_of(cluster) == {"clients_give_up": []}


def test_slow_storage(start_cluster, tmp_path):
    cluster = start_cluster(mixed(), hicache={"host_size": "16MB", "storage_dir": str(tmp_path)})
    cluster.answer(request(100, 2))
    for file in wait_until(lambda: cluster.wait_until_clean() or list(tmp_path.glob("v1/pages/*/*/*"))):
        file.unlink()
        os.mkfifo(file)
    cluster.flush_cache()
    cluster.answer(request(100, 2))
    wait_for_findings(cluster, slow_storage=["hicache"])


@pytest.mark.parametrize(("seeds", "verdict"), [([0, 1, 2] * 2, "would help"), (range(6), "would not help")])
def test_it_says_whether_more_host_cache_would_help(start_cluster, seeds, verdict):
    cluster = start_cluster(mixed(kv_tokens=320))
    for seed in seeds:
        cluster.answer(request(300, 2, seed))
    assert verdict in cluster.console("why")["cache"]
