"""The storage tier: what outlives a cluster, and what a bad disk costs."""

import json
import os
import resource
import shutil
from pathlib import Path

import pytest
from cluster import mixed, pair
from streams import request
from tiers import CACHED, PAGE_BYTES, PAGE_TOKENS, PATIENT, PROMPT, page_files
from tiny_model import write_model

FILE_BYTES = PAGE_BYTES + 32


@pytest.fixture
def restart(start_cluster, storage):
    """Stops the last cluster at once, and starts another on the same storage."""
    running = []

    def start(groups=None, *path, hicache=None, **tables):
        if running:
            running.pop().stop()
        hicache = storage | (hicache or {})
        running.append(start_cluster(groups or mixed(), *path, hicache=hicache, admission=PATIENT, **tables))
        return running[0]

    return start


# sglang 33656: a model gave NaNs once its pages had been through the tiers.
@pytest.mark.parametrize("kv_dtype", ["f32", "bf16", "fp8"])
def test_every_tier_gives_the_same_bits_at_every_tp(restart, kv_dtype):
    model = {"kv_dtype": kv_dtype}
    expected = restart(pair(4, 2), model=model).answer(PROMPT)
    for tp in (1, 2, 4, 8):
        cluster = restart(mixed(tp=tp, kv_tokens=320), model=model)
        assert [cluster.answer(PROMPT), cluster.answer(PROMPT)] == [expected] * 2
        cluster.answer(request(300, 5, seed=100 + tp))
        assert cluster.answer(PROMPT) == expected
        assert cluster.cached_tokens() == {"device": CACHED, "host": CACHED, "storage": CACHED}


def test_a_flush_leaves_storage(restart, hits):
    cluster = restart(pair())
    hits(cluster, PROMPT)
    cluster.flush_cache()
    assert hits(cluster, PROMPT) == {"storage": CACHED}


def test_two_clusters_share_a_folder(start_cluster, storage, hits):
    one, other = (start_cluster(mixed(tp=tp), hicache=storage, admission=PATIENT) for tp in (1, 2))
    assert [hits(one, PROMPT), hits(other, PROMPT)] == [{}, {"storage": CACHED}]
    assert hits(other, PROMPT | {"cache_salt": "another tenant"}) == {}


# sglang 24758: stored KV of other weights was loaded.
def test_pages_of_another_model_in_the_same_folder_are_misses(restart, tmp_path):
    def cached_tokens(**tables):
        cluster = restart(mixed(), folder, **tables)
        cluster.answer(PROMPT)
        return sum(cluster.cached_tokens().values())

    folder = write_model(tmp_path / "model")
    assert [cached_tokens(), cached_tokens()] == [0, CACHED]
    assert cached_tokens(model={"kv_dtype": "f32"}) == 0
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"rms_norm_eps": 0.01}))
    assert cached_tokens() == 0
    write_model(folder, seed=1)
    assert cached_tokens() == 0
    write_model(folder)
    assert cached_tokens() == CACHED


def test_a_dummy_device_stores_no_page_that_a_real_one_would_hit(restart):
    def cached_tokens(device):
        cluster = restart(mixed(device=device))
        cluster.answer(PROMPT)
        return sum(cluster.cached_tokens().values())

    assert [cached_tokens(device) for device in ("dummy", "dummy", "cpu")] == [0, CACHED, 0]


def flip_a_bit(file, _):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


DAMAGES = {
    "a flipped bit": flip_a_bit,
    "cut short": lambda file, _: os.truncate(file, FILE_BYTES - 1),
    "empty": lambda file, _: os.truncate(file, 0),
    "zeros": lambda file, _: file.write_bytes(bytes(FILE_BYTES)),
    "another page": lambda file, other: shutil.copy(other, file),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_page_is_a_miss_and_is_written_again(restart, hits, storage, damage):
    cluster = restart()
    hits(cluster, PROMPT | {"prompt": PROMPT["prompt"][:100]})
    first_three = page_files(storage)
    hits(cluster, PROMPT)
    for file in set(page_files(storage)) - set(first_three):
        DAMAGES[damage](file, first_three[0])
    cluster.flush_cache()
    assert hits(cluster, PROMPT) == {"storage": 3 * PAGE_TOKENS}
    assert hits(restart(), PROMPT) == {"storage": CACHED}


def test_a_damaged_secret_is_replaced(restart, hits, storage):
    hits(restart(), PROMPT)
    (Path(storage["storage_dir"]) / "v1/secret").write_bytes(b"")
    assert [hits(restart(), PROMPT) for _ in range(2)] == [{}, {"storage": CACHED}]


def test_the_files_are_of_format_1(restart, hits, storage):
    hits(restart(), PROMPT)
    files = page_files(storage)
    assert len(files) == 9
    for file in files:
        content = file.read_bytes()
        assert (content[:8], content[8:24].hex(), len(content)) == (b"batonkv1", file.name, FILE_BYTES)
        assert file.parent.name == file.name[:2]


def test_storage_keeps_to_its_size_and_keeps_what_is_in_use(restart, hits, storage):
    limit = 40 * FILE_BYTES
    cluster = restart(hicache={"storage_size": f"{limit}B"})
    leftover = Path(cluster.wait_for_log("pages are stored in (.*)")[1]) / "00/00.crashed"
    leftover.parent.mkdir(parents=True)
    leftover.write_bytes(bytes(5000))
    for seed in range(10, 22):
        hits(cluster, PROMPT)
        hits(cluster, request(300, 2, seed))
        assert sum(file.stat().st_size for file in page_files(storage)) <= limit
    assert not leftover.exists()
    cluster = restart()
    found = [hits(cluster, body) for body in (PROMPT, request(300, 2, 21), request(300, 2, 10))]
    assert found == [{"storage": CACHED}, {"storage": CACHED}, {}]


# Mooncake 2039: one dead store slowed every replica. Opening a pipe that nobody writes to blocks for ever.
def test_a_disk_that_hangs_stalls_no_request(restart, hits, storage, cold):
    hits(restart(), PROMPT)
    for file in page_files(storage):
        file.unlink()
        os.mkfifo(file)
    cluster = restart(hicache={"patience": "250ms", "max_storage_wait": "2s"})
    for body in (PROMPT, request(300, 5, seed=2), PROMPT):
        assert cluster.answer(body) == cold(body)
    assert cluster.cached_tokens() == {"device": CACHED, "host": 0, "storage": 0}
    assert ", 1 reads" in cluster.actors()["hicache/manager"]["detail"]
    assert cluster.restarts() == {}


# sglang 38428: one storage error ended all backups.
def test_writes_resume_after_the_disk_was_full(restart, hits, storage):
    cluster = restart()
    manager = cluster.pid("hicache")
    resource.prlimit(manager, resource.RLIMIT_FSIZE, (FILE_BYTES - 1, resource.RLIM_INFINITY))
    assert [hits(cluster, PROMPT) for _ in range(2)] == [{}, {"device": CACHED}]
    cluster.wait_for_log("storage takes no pages.*File too large")
    assert page_files(storage) == []
    resource.prlimit(manager, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    hits(cluster, PROMPT)
    cluster.wait_for_log("storage takes pages again")
    assert cluster.log().count("storage takes no pages") == 1
    assert hits(restart(), PROMPT) == {"storage": CACHED}


def test_a_folder_that_cannot_be_written_fails_no_request(restart, hits, tmp_path):
    (tmp_path / "a file").touch()
    cluster = restart(hicache={"storage_dir": str(tmp_path / "a file/kv")})
    assert [hits(cluster, PROMPT) for _ in range(2)] == [{}, {"device": CACHED}]
    assert "no stored page will outlive this run" in cluster.log()


def test_a_burst_after_a_restart_reads_its_prefix_once(restart, cold):
    """The host has space for the prefix, and not for a copy of it for each request."""
    prefix = request(40 * PAGE_TOKENS, 1)["prompt"]
    bodies = [request(1, 2, seed) | {"prompt": [*prefix, seed]} for seed in range(16)]
    restart().answer(bodies[0])
    cluster = restart(hicache={"host_size": f"{41 * PAGE_BYTES}B"})
    assert cluster.answer_together(bodies) == [cold(body) for body in bodies]
    assert sum(cluster.cached_tokens().values()) == len(bodies) * len(prefix)


def test_write_back_stores_the_prefix_that_is_never_evicted(restart, hits):
    system_prompt = request(2 * PAGE_TOKENS, 1, seed=50)["prompt"]
    bodies = [
        request(1, 2) | {"prompt": system_prompt + request(240, 1, seed)["prompt"]} for seed in range(2)
    ]
    cluster = restart(mixed(kv_tokens=320), hicache={"write_policy": "back"})
    assert [hits(cluster, body) for body in bodies] == [{}, {"device": 2 * PAGE_TOKENS}]
    assert hits(restart(), bodies[0]) == {"storage": CACHED}
