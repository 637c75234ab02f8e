"""Whole clusters on emulated GPUs: the executor, graphs, collectives and the hand-off."""

import json
import os
import signal

import pytest
from cluster import ROOT, mixed, pair
from fixture_checks import check_fixture
from streams import request
from tiny_model import FIXTURE

ON_GPU = {"device": "cuda", "kv_tokens": 1024}
EXACT = {"kv_dtype": "f32"}


def assert_close(answer, expected, tolerance):
    assert [token for token, _, _ in answer] == [token for token, _, _ in expected]
    assert [logprob for _, logprob, _ in answer] == pytest.approx(
        [logprob for _, logprob, _ in expected], abs=tolerance
    )


@pytest.mark.parametrize(("name", "tp", "count"), [("qwen2", 1, 1), ("llama", 2, 1), ("qwen3", 2, 4)])
def test_fixtures_agree_with_transformers(gpus, tmp_path, name, tp, count):
    gpus(count)
    assert check_fixture(ROOT / "tests/fixtures" / name, "cuda", tp, tmp_path / "log") < 4e-4
    ranks_share_a_gpu = tp > count
    assert ("emulator: a graph" in (tmp_path / "log").read_text()) != ranks_share_a_gpu


@pytest.mark.parametrize(("max_graph_batch", "has_graphs"), [(0, False), (2, True)])
def test_a_batch_that_shrinks_answers_as_a_cpu_does(gpus, start_cluster, max_graph_batch, has_graphs):
    gpus(8)
    bodies = [request(5 + 9 * seed, 20 - 3 * seed, seed) for seed in range(6)]
    expected = start_cluster(mixed(), model=EXACT).answer_together(bodies)
    cluster = start_cluster(pair(1, 4, max_graph_batch=max_graph_batch, **ON_GPU), model=EXACT)
    for answer, of_cpu in zip(cluster.answer_together(bodies), expected, strict=True):
        assert_close(answer, of_cpu, 4e-4)
    cluster.wait_until_clean()
    assert ("emulator: a graph" in cluster.log()) == has_graphs


def test_deepseek_v4s_state_and_snapshots_work_on_gpus(gpus, start_cluster):
    gpus(4)
    shape = ROOT / "config/shapes/deepseek-v4-narrow"
    model = EXACT | {"load_format": "dummy", "index_dtype": "f32", "context_length": 1024}
    body = request(260, 4)
    body["prompt"] = [token % 512 for token in body["prompt"]]
    expected = start_cluster(mixed(), shape, model=model).answer(body)
    cluster = start_cluster(pair(2, 2, **ON_GPU), shape, model=model)
    for _ in range(2):
        assert_close(cluster.answer(body), expected, 4e-4)
    assert cluster.cached_tokens()["device"] == 256


@pytest.mark.parametrize("kv_dtype", ["bf16", "fp8"])
@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_cpu_and_tensor_cores_read_each_others_pages(gpus, start_cluster, tmp_path, devices, kv_dtype):
    gpus(1)
    config = json.loads((FIXTURE / "config.json").read_text()) | {"head_dim": 64, "dtype": "bfloat16"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "tokenizer.json").symlink_to(FIXTURE / "tokenizer.json")
    model = {"load_format": "dummy", "kv_dtype": kv_dtype}
    groups = [group | {"device": device} for group, device in zip(pair(kv_tokens=1024), devices, strict=True)]
    expected = start_cluster(mixed(), tmp_path, model=model).answer(request(70, 3))
    assert_close(start_cluster(groups, tmp_path, model=model).answer(request(70, 3)), expected, 0.05)


def test_a_killed_rank_is_a_pause_for_a_group_that_uses_nccl(gpus, start_cluster):
    gpus(3)
    body = request(20, 150)
    expected = start_cluster(mixed(), model=EXACT).answer(body)
    cluster = start_cluster(pair(1, 2, **ON_GPU), model=EXACT)
    victim = cluster.pid("decode-0/rank-1")
    stream = cluster.send(body).read(3)
    os.kill(victim, signal.SIGKILL)
    assert_close(stream.finish(), expected, 4e-4)
    assert cluster.ending(stream)["attempts"] == "2"
    cluster.wait_until_clean()


def test_a_cuda_error_ends_the_rank_and_the_stream_goes_on(gpus, start_cluster, tmp_path, monkeypatch):
    gpus(1)
    monkeypatch.setenv("EMULATED_FAULT_FILE", str(tmp_path / "fault"))
    body = request(20, 150)
    expected = start_cluster(mixed(), model=EXACT).answer(body)
    cluster = start_cluster(mixed(**ON_GPU), model=EXACT)
    stream = cluster.send(body).read(3)
    (tmp_path / "fault").touch()
    assert_close(stream.finish(), expected, 4e-4)
    cluster.wait_for_log(
        "mixed-0 restarts: mixed-0/rank-0 failed: CUDA could not .*: an illegal memory access"
    )
