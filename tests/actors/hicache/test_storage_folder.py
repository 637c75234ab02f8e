"""Whose pages are whose in a shared storage_dir, who may use it, and how it is emptied."""

import os
import signal
import stat
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest
from cluster import Cluster, mixed, pair, run_baton, write_config
from streams import request
from tiers import CACHED, PAGE_BYTES, PATIENT, PROMPT, page_files

SMALL = {"storage_size": f"{10 * (PAGE_BYTES + 32)}B"}
CLEAR = "/hicache/storage-backend/clear"


def fill(cluster, seeds):
    for seed in seeds:
        cluster.answer(request(300, 1, seed))
    cluster.wait_until_clean()


def test_a_small_cluster_neither_trims_nor_clears_a_large_ones_pages(start_cluster, storage):
    large = start_cluster(mixed(), hicache=storage, admission=PATIENT)
    fill(large, range(3))
    theirs = set(page_files(storage))
    assert len(theirs) == 27

    small = start_cluster(mixed(), model={"kv_dtype": "fp8"}, hicache=storage | SMALL, admission=PATIENT)
    fill(small, range(3))
    own = set(page_files(storage)) - theirs
    assert 0 < sum(file.stat().st_size for file in own) <= 10 * (PAGE_BYTES + 32)
    assert small.fetch(small.port, "POST", CLEAR)[0] == 200
    assert set(page_files(storage)) == theirs

    # With the same model they share a folder, and the larger size counts.
    twin = start_cluster(mixed(), hicache=storage | SMALL, admission=PATIENT)
    fill(twin, [3])
    assert set(page_files(storage)) > theirs


def test_a_flush_and_a_clear_are_done_when_they_answer(start_cluster, storage, hits):
    cluster = start_cluster(pair(), hicache=storage, admission=PATIENT, recovery={"watchdog": "10m"})
    for route in (CLEAR, "/clear_hicache_storage_backend"):
        cluster.answer(PROMPT)
        assert cluster.fetch(cluster.port, "POST", route)[0] == 200
        assert page_files(storage) == []
        cluster.wait_until_clean()
        assert page_files(storage) == []

    manager = cluster.pid("hicache")
    os.kill(manager, signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        try:
            flush = pool.submit(cluster.flush_cache)
            assert not wait([flush], 0.3).done
        finally:
            os.kill(manager, signal.SIGCONT)
        flush.result()
    assert [hits(cluster, PROMPT) for _ in range(2)] == [{}, {"device": CACHED}]


def test_what_is_stored_is_private_whatever_the_umask(tmp_path, model, storage):
    cluster = Cluster(write_config(tmp_path / "cluster", model, mixed(), hicache=storage), umask=0)
    try:
        fill(cluster.wait_until_started(), [0])
    finally:
        cluster.stop()
    folder = Path(storage["storage_dir"])
    assert len(page_files(storage)) == 9
    assert {stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.rglob("*")]} == {0o600, 0o700}


@pytest.mark.parametrize(
    ("inside", "mode", "owner", "complaint"),
    [
        ("", 0o1777, None, "other users can write {} (mode 1777)"),
        ("", 0o770, None, "other users can write {} (mode 770)"),
        ("v1", 0o757, None, "other users can write {} (mode 757)"),
        ("", 0o700, 4321, "{} belongs to user 4321"),
    ],
)
def test_a_folder_that_is_not_private_is_refused(tmp_path, model, storage, inside, mode, owner, complaint):
    if owner and os.geteuid() != 0:
        pytest.skip("only root can give a folder away")
    Path(storage["storage_dir"]).mkdir(0o700)
    folder = Path(storage["storage_dir"]) / inside
    folder.mkdir(exist_ok=True)
    folder.chmod(mode)
    os.chown(folder, owner or -1, -1)
    result = run_baton("up", write_config(tmp_path / "cluster", model, mixed(), hicache=storage))
    assert result.returncode == 1
    assert f"storage_dir is not private: {complaint.format(folder)}" in result.stderr
    assert list(folder.iterdir()) == []
