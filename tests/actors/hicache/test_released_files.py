"""Stored pages and a trace that the released commit fda1852 wrote. fixtures/released/make.py says how."""

import json
import random
import shutil

import pytest
from cluster import Cluster, mixed, run_baton, write_config
from paths import FIXTURES
from tiers import HICACHE, PAGE_TOKENS, PATIENT

LLAMA = FIXTURES / "llama"
RELEASED = FIXTURES / "released"
ANSWER = json.loads((RELEASED / "answer.json").read_text())
STORED = 2 * PAGE_TOKENS


@pytest.fixture
def released(tmp_path):
    """A [hicache] table for a copy of the pages. A checkout's own modes depend on the umask."""
    folder = shutil.copytree(RELEASED / "kv", tmp_path / "kv")
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o755 if path.is_dir() else 0o600)
    return HICACHE | {"storage_dir": str(folder)}


def test_its_pages_hit_until_storage_is_cleared(start_cluster, released):
    cluster = start_cluster(mixed(device="dummy"), LLAMA, hicache=released, admission=PATIENT)
    cluster.answer(ANSWER["body"])
    assert cluster.cached_tokens()["storage"] == STORED
    cluster.flush_cache()
    assert cluster.fetch(cluster.port, "POST", "/hicache/storage-backend/clear")[0] == 200
    cluster.answer(ANSWER["body"])
    assert sum(cluster.cached_tokens().values()) == STORED


def test_its_pages_of_a_cluster_with_nodes_hit(tmp_path, released):
    own_address = ".".join(["127", *(str(random.SystemRandom().randint(1, 254)) for _ in range(3))])
    nodes = [{"name": "a", "host": own_address}]
    groups = mixed(device="dummy", node="a")
    config = write_config(tmp_path / "cluster", LLAMA, groups, nodes, hicache=released, admission=PATIENT)
    assert run_baton("certs", config).returncode == 0
    cluster = Cluster(config, node="a")
    try:
        cluster.wait_until_started().answer(ANSWER["body"])
        assert cluster.cached_tokens()["storage"] == STORED
    finally:
        cluster.stop()


def test_its_kv_gives_its_answer_if_the_numerics_are_the_same_and_is_a_miss_if_not(start_cluster, released):
    cluster = start_cluster(mixed(), LLAMA, hicache=released, admission=PATIENT)
    tokens = [list(token) for token in cluster.answer(ANSWER["body"])]
    is_same = cluster.console("nodes")[0]["numerics"] == ANSWER["numerics"]
    assert cluster.cached_tokens()["storage"] == (STORED if is_same else 0)
    assert tokens == ANSWER["tokens"] or not is_same


def test_its_trace_opens_whole(tmp_path):
    """Only the build that recorded a trace reproduces its outputs. Any later one reads all its records."""
    assert run_baton("replay", RELEASED / "traces", "--perfetto", tmp_path / "run.json").returncode == 0
    assert "ended: cause=length" in (tmp_path / "run.json").read_text()
    config = write_config(tmp_path, LLAMA, mixed())
    outcome = json.loads(run_baton("replay", RELEASED / "traces", "--with", config, "--json").stdout)
    assert outcome["completed"] == {"recorded": 1, "predicted": 1}
    timeline = run_baton("replay", RELEASED / "traces", "--request", "released").stdout
    assert all(word in timeline for word in ("prefill-0", "decode-0", "length")), timeline
