"""Whole clusters on emulated GPUs: the executor, graphs, collectives and the hand-off."""

import os
import re
import signal

import pytest
from cluster import mixed, pair
from draft_heads import with_accurate_head
from gpu_groups import ON_GPU, narrow_model
from lib.fixture_checks import check_fixture
from paths import FIXTURES, ROOT
from streams import request

EXACT = {"kv_dtype": "f32"}


def assert_close(answer, expected, tolerance):
    assert [token for token, _, _ in answer] == [token for token, _, _ in expected]
    assert [logprob for _, logprob, _ in answer] == pytest.approx(
        [logprob for _, logprob, _ in expected], abs=tolerance
    )


@pytest.mark.parametrize(("name", "tp", "count"), [("qwen2", 1, 1), ("llama", 2, 1), ("qwen3", 2, 4)])
def test_fixtures_agree_with_transformers(gpus, tmp_path, name, tp, count):
    gpus(count)
    assert check_fixture(FIXTURES / name, "cuda", tp, tmp_path / "log") < 4e-4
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


def test_deepseek_v4s_state_and_checkpoints_work_on_gpus(gpus, start_cluster):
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


@pytest.mark.parametrize("name", ["qwen3_5", "gemma4_small"])
def test_a_state_is_handed_off_and_decoded_in_padded_graphs(gpus, start_cluster, name):
    gpus(3)
    bodies = [request(length, 4, seed) for seed, length in enumerate([70, 30, 3])]
    expected = start_cluster(mixed(), FIXTURES / name, model=EXACT).answer_together(bodies)
    cluster = start_cluster(pair(1, 2, **ON_GPU), FIXTURES / name, model=EXACT)
    for answer, of_cpu in zip(cluster.answer_together(bodies), expected, strict=True):
        assert_close(answer, of_cpu, 4e-4)
    assert "emulator: a graph" in cluster.log()


@pytest.mark.parametrize("source", ["suffix", "draft_model", "head"])
def test_drafts_change_no_bit_on_gpus(gpus, start_cluster, tmp_path, source):
    gpus(2)
    paths = {"suffix": FIXTURES / "qwen3_5", "draft_model": FIXTURES / "qwen2"}
    path = paths.get(source) or with_accurate_head(tmp_path / "model")
    speculation = {"draft_model": str(path)} if source == "draft_model" else {}
    bias = {"logit_bias": {"300": 26, "301": 22}} if source == "suffix" else {}
    first = request(2, 40, 1, **bias)
    bodies = [request(20 + seed, 16, seed, **bias) for seed in range(2)]
    plain = start_cluster(mixed(tp=2, **ON_GPU), path, model=EXACT, speculation={"method": "off"})
    cluster = start_cluster(mixed(tp=2, **ON_GPU), path, model=EXACT, speculation=speculation)
    assert cluster.answer(first) == plain.answer(first)
    assert cluster.answer_together(bodies) == plain.answer_together(bodies)
    assert cluster.metrics()[f'baton_accepted_draft_tokens_total{{group="mixed-0",source="{source}"}}'] > 0
    assert "emulator: a graph" in cluster.log()


@pytest.mark.parametrize("kv_dtype", ["bf16", "fp8"])
@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_cpu_and_tensor_cores_read_each_others_pages(gpus, start_cluster, tmp_path, devices, kv_dtype):
    gpus(1)
    narrow_model(tmp_path)
    model = {"load_format": "dummy", "kv_dtype": kv_dtype}
    groups = [group | {"device": device} for group, device in zip(pair(**ON_GPU), devices, strict=True)]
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


def test_a_hung_gpu_is_noticed_although_its_rank_spins(gpus, start_cluster, tmp_path, monkeypatch):
    gpus(1)
    monkeypatch.setenv("EMULATED_HANG_FILE", str(tmp_path / "hang"))
    cluster = start_cluster(mixed(**ON_GPU), model=EXACT, recovery={"watchdog": "3s"})
    body = request(20, 150)
    expected = cluster.answer(body)
    stream = cluster.send(body).read(3)
    (tmp_path / "hang").touch()
    assert (
        stream.finish() == expected
    )  # A busy process gets 60 times the watchdog, which outlasts this client.
    cluster.wait_for_log("mixed-0 restarts: a step is stuck on every rank")


@pytest.mark.parametrize("has_peer_access", [True, False])
def test_kv_goes_from_gpu_to_gpu_where_it_can(gpus, start_cluster, monkeypatch, has_peer_access):
    gpus(2)
    monkeypatch.setenv("EMULATED_NO_PEER_ACCESS", str(int(not has_peer_access)))
    bodies = [request(70, 4, seed) for seed in range(3)]
    alone = start_cluster(mixed(**ON_GPU), model=EXACT)
    cluster = start_cluster(pair(**ON_GPU), model=EXACT)
    assert [cluster.answer(body) for body in bodies] == [alone.answer(body) for body in bodies]
    mapped = cluster.log().count("another process's memory is mapped")
    assert mapped > 1 if has_peer_access else mapped == 0  # The first is the test pattern.


def test_the_host_tier_is_pinned_as_it_fills(gpus, start_cluster):
    gpus(1)
    hicache = {"host_size": "200MB", "patience": "1m"}
    cluster = start_cluster(
        mixed(**ON_GPU | {"kv_tokens": 128}), hicache=hicache, admission={"max_wait": "10m"}
    )
    assert "are pinned" not in cluster.log()
    first, second = request(100, 2, 1), request(100, 2, 2)
    expected = cluster.answer(first)
    cluster.answer(second)
    assert cluster.answer(first) == expected
    assert cluster.cached_tokens()["host"] > 0
    (pinned,) = re.findall(r"(\d+) bytes are pinned", cluster.log())
    assert int(pinned) < 50e6
