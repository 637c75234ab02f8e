"""Rechecks and checksums catch wrong arithmetic, damaged pages and damaged weights, and nothing else."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from cluster import Cluster, mixed, pair, wait_until, write_config
from paths import BATON
from streams import request

ALL = {"recheck_share": 1}


@pytest.fixture
def start_unsealed(tmp_path, model):
    """Starts a cluster whose weights can be damaged."""
    environment = os.environ | {"LD_PRELOAD": str(BATON.parent / "tests/chaos/libwritable_weights.so")}
    with ExitStack() as stack:

        def start(groups, **tables):
            cluster = Cluster(write_config(tmp_path, model, groups, **tables), env=environment)
            stack.callback(cluster.stop)
            return cluster.wait_until_started()

        yield start


def flip_low_bits(path, start, end):
    """The lowest bit of a 16-bit or 32-bit number here and there, so that all stay finite."""
    with open(path, "r+b", buffering=0) as memory:
        memory.seek(start)
        content = bytearray(memory.read(end - start))
        for offset in range(2, len(content), 256):
            content[offset] ^= 1
        memory.seek(start)
        memory.write(content)


def memory_file(pid, name):
    return next(link for link in Path(f"/proc/{pid}/fd").iterdir() if name in str(link.readlink()))


def spoil_rank(pid):
    (line,) = [line for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if "baton-weights" in line]
    start, end = (int(word, 16) for word in line.split()[0].split("-"))
    flip_low_bits(f"/proc/{pid}/mem", (start + end) // 2 & ~4095, end - 4096)


def rechecks(cluster):
    cluster.wait_until_clean()
    metrics = cluster.metrics()
    return {
        result: metrics[f'baton_rechecks_total{{result="{result}"}}'] for result in ("passed", "differed")
    }


def wrong_bits(cluster):
    return [finding for finding in cluster.poll("why")["findings"] if finding["cause"] == "wrong_bits"]


def test_healthy_rechecks_raise_no_alarm(start_cluster):
    cluster = start_cluster([*pair(2, 1), *mixed()], recovery=ALL, hicache={"host_size": "4MB"})
    options = [
        {},
        {"temperature": 0},
        {"frequency_penalty": 0.5},
        {"regex": "[a-z]+"},
        {"seed": None},
        {"stop": "e"},
    ]
    bodies = [request(20 + 9 * seed, 1 + seed % 12, seed % 7) | options[seed % 6] for seed in range(60)]
    cluster.answer_together(bodies)
    counts = rechecks(cluster)
    assert counts["differed"] == 0 and counts["passed"] > 50
    assert wrong_bits(cluster) == []
    assert cluster.metrics()["baton_requests_received_total"] == 60


def test_a_rank_that_computes_wrongly_is_drained(start_unsealed, cold):
    cluster = start_unsealed(mixed(replicas=3, tp=2), recovery=ALL)
    spoil_rank(cluster.pid("mixed-1/rank-1"))
    bodies = [request(100, 8, seed) for seed in range(6)]
    assert cluster.answer_together(bodies) != [cold(body) for body in bodies]
    assert rechecks(cluster)["differed"] > 0
    cluster.wait_for_log("mixed-1 computes wrongly, and is drained")
    assert wrong_bits(cluster)[0]["actors"] == ["mixed-1"]
    assert cluster.metrics()["baton_blamed_groups"] == 1
    assert cluster.answer_together(bodies) == [cold(body) for body in bodies]

    cluster.console("restart mixed-1")
    cluster.wait_for_log("mixed-1 is back")
    cluster.console("undrain mixed-1")
    assert cluster.metrics()["baton_blamed_groups"] == 0


def test_the_last_group_of_its_role_is_blamed_and_stays(start_unsealed):
    cluster = start_unsealed(pair(), recovery=ALL)
    cluster.answer(request(100, 8))
    assert rechecks(cluster) == {"passed": 1, "differed": 0}
    spoil_rank(cluster.pid("decode-0/rank-0"))
    cluster.answer(request(100, 8, seed=2))
    cluster.wait_for_log("decode-0 computes wrongly, and stays as the last of its role")
    assert cluster.health()[0] == 200


def test_a_damaged_cached_page_is_dropped_and_no_group_is_blamed(start_cluster, cold):
    cluster = start_cluster(mixed(replicas=2), recovery=ALL, hicache={"host_size": "1MB"})
    body = request(200, 8)
    cluster.answer(body)
    assert rechecks(cluster) == {"passed": 1, "differed": 0}
    for group in ("mixed-0", "mixed-1"):
        cluster.console(f"restart {group}")
        cluster.wait_for_log(f"{group} is back")
    cluster.wait_until_whole()
    pool = memory_file(cluster.pid("hicache"), "baton-hicache")
    flip_low_bits(pool, 0, pool.stat().st_size)
    assert cluster.answer(body) != cold(body)
    assert rechecks(cluster) == {"passed": 1, "differed": 1}
    assert len(wrong_bits(cluster)) == 1
    assert cluster.metrics()["baton_blamed_groups"] == 0
    assert cluster.answer(body) == cold(body)


def test_one_damaged_bit_of_the_weights_is_found(start_unsealed):
    cluster = start_unsealed(mixed())
    weights = memory_file(cluster.process.pid, "baton-weights")
    middle = weights.stat().st_size // 2
    flip_low_bits(weights, middle, middle + 4)
    cluster.wait_for_log("mixed-0 computes wrongly.*weights in its host's memory have changed")
    wait_until(lambda: cluster.metrics()['baton_diagnosis{cause="wrong_bits"}'] == 1)
    assert wrong_bits(cluster)[0]["what"].startswith("Damaged weights")
