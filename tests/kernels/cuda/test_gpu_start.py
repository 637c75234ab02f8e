"""What a rank on a GPU checks before it serves, and the same bits that follow from it."""

import json
import os
import re
import signal

import pytest
from cluster import mixed, pair, run_baton, wait_until, write_config
from gpu_groups import DUMMY, ON_GPU, narrow_model
from paths import BUILD, FIXTURES
from streams import request


def refusal(folder, groups):
    result = run_baton("up", write_config(folder / "cluster", narrow_model(folder), groups, model=DUMMY))
    assert result.returncode == 1
    return result.stderr


def test_a_wrong_kernel_is_named_and_the_scalar_ones_serve(gpus, start_cluster, tmp_path, monkeypatch):
    gpus(1)
    monkeypatch.setenv("EMULATED_WRONG_MMA", "1")
    assert re.search(
        r"mixed-0/rank-0 could not start: the kernel for GEMM of bf16 weights is wrong on this GPU: "
        r'value \d+ of token 0 in a batch of 1 is \S+, not \S+; gpu_kernels = "scalar" chooses',
        refusal(tmp_path, mixed(**ON_GPU)),
    )
    cluster = start_cluster(mixed(gpu_kernels="scalar", **ON_GPU), tmp_path, model=DUMMY)
    expected = start_cluster(mixed(), tmp_path, model=DUMMY | {"kv_dtype": "f32"}).answer(request(40, 3))
    assert [logprob for _, logprob, _ in cluster.answer(request(40, 3))] == pytest.approx(
        [logprob for _, logprob, _ in expected], abs=0.01
    )
    assert cluster.console("nodes")[0]["numerics"].endswith("+scalar-tp1")


def test_quantized_weights_are_checked_and_answer_as_on_a_cpu(gpus, start_cluster, tmp_path):
    gpus(1)
    file = narrow_model(tmp_path) / "config.json"
    nvfp4 = {"type": "float", "num_bits": 4, "group_size": 16}
    int4 = {"num_bits": 4, "group_size": 64, "symmetric": False}
    groups = {
        "attention": {"format": "nvfp4-pack-quantized", "targets": ["re:.*self_attn"], "weights": nvfp4},
        "mlp": {"format": "pack-quantized", "targets": ["re:.*(gate|up)_proj"], "weights": int4},
    }
    quantization = {"quant_method": "compressed-tensors", "config_groups": groups}
    file.write_text(json.dumps(json.loads(file.read_text()) | {"quantization_config": quantization}))
    answer = start_cluster(mixed(**ON_GPU), tmp_path, model=DUMMY).answer(request(40, 1))
    expected = start_cluster(mixed(), tmp_path, model=DUMMY | {"kv_dtype": "f32"}).answer(request(40, 1))
    # The GPU rounds activations to bf16, whose step is 2^-7 of logits that are about 3.
    assert answer[0][1] == pytest.approx(expected[0][1], abs=0.05)


def test_an_nccl_that_cannot_start_ends_baton_with_its_reason(gpus, tmp_path, monkeypatch):
    gpus(2)
    monkeypatch.setenv("EMULATED_NCCL_FAILS", "1")
    assert re.search(
        "NCCL could not form the group: .*the emulator has no transport",
        refusal(tmp_path, mixed(tp=2, **ON_GPU)),
    )


def test_every_graph_is_captured_before_the_first_request(gpus, start_cluster):
    gpus(1)
    cluster = start_cluster(mixed(**ON_GPU))
    phases = re.findall(r"mixed-0/rank-0: (checking|loading|warming up)", cluster.log())
    assert phases == ["checking", "loading", "warming up"]
    captured = cluster.log().count("emulator: a graph")
    # One for the forward pass, and one for sampling. Each of the six streams may have eight drafts.
    assert captured == 2 * len([1, 2, 4, 8, 16, 24, 32, 48, 54])
    cluster.answer_together([request(5, 4 + 3 * seed, seed) for seed in range(6)])
    assert cluster.log().count("emulator: a graph") == captured


def test_the_graphs_for_a_state_and_a_draft_model_are_captured_at_start_too(gpus, start_cluster):
    gpus(1)
    speculation = {"draft_model": str(FIXTURES / "qwen2"), "max_draft_tokens": 1}
    cluster = start_cluster(mixed(**ON_GPU), FIXTURES / "qwen3_5", speculation=speculation)
    assert cluster.metrics()["baton_same_bits"] == 1
    captured = cluster.log().count("emulator: a graph")
    cluster.answer_together([request(5, 20 + 3 * seed, seed, logit_bias={"300": 30}) for seed in range(3)])
    assert cluster.metrics()['baton_tokens_per_step{group="mixed-0"}'] > 1
    assert cluster.log().count("emulator: a graph") == captured


def test_a_cublaslt_with_other_bits_is_left_out(gpus, start_cluster, tmp_path, monkeypatch):
    gpus(1)
    expected = start_cluster(mixed(**ON_GPU), narrow_model(tmp_path), model=DUMMY).answer(request(50, 3))
    monkeypatch.setenv("EMULATED_BLAS_SPLITS", "1")
    cluster = start_cluster(mixed(**ON_GPU), tmp_path, model=DUMMY)
    assert cluster.answer(request(50, 3)) == expected
    assert cluster.metrics()["baton_same_bits"] == 1


def test_bits_that_depend_on_the_batch_are_reported(gpus, start_cluster, tmp_path, monkeypatch):
    gpus(1)
    monkeypatch.setenv("EMULATED_BLAS_SPLITS", "2")
    cluster = start_cluster(
        mixed(**ON_GPU | {"max_running_requests": 33}), narrow_model(tmp_path), model=DUMMY
    )
    assert cluster.metrics()["baton_same_bits"] == 0
    finding = "mixed-0: when it started, a decode step of 48 tokens changed a token's logits"
    assert finding in cluster.console("why")["numerics"]


def test_four_gpus_sum_in_one_order_and_their_number_is_in_the_numerics_id(gpus, start_cluster):
    gpus(5)
    cluster = start_cluster(pair(1, 4, **ON_GPU))
    assert re.search(r"-tp1 on prefill-0; \S+-tp4 on decode-0", cluster.console("why")["numerics"])
    assert "same bits does not hold on" not in cluster.log()


def test_deepseek_v4_has_the_same_bits_alone_in_a_batch_and_after_a_killed_rank(gpus, start_cluster):
    gpus(2)
    keys = ON_GPU | {"kv_tokens": 8192, "max_running_requests": 3, "chunk_tokens": 20}
    cluster = start_cluster(pair(**keys), FIXTURES / "deepseek_v4_official", model={"context_length": 80})
    bodies = [request(66 - 30 * seed, 14 - 4 * seed, seed) for seed in range(3)]
    expected = cluster.answer(bodies[0])
    assert cluster.answer_together(bodies)[0] == expected
    victim = cluster.pid("decode-0/rank-0")
    stream = cluster.send(bodies[0]).read(3)
    os.kill(victim, signal.SIGKILL)
    assert stream.finish() == expected
    assert cluster.ending(stream)["attempts"] == "2"
    assert cluster.metrics()["baton_same_bits"] == 1


def test_gpu_metrics_have_cudas_numbers(gpus, start_cluster, monkeypatch):
    gpus(1)
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{os.environ['LD_LIBRARY_PATH']}:{BUILD / 'tests/actors/observe'}")
    cluster = start_cluster(mixed(**ON_GPU))
    temperatures = wait_until(
        lambda: {name: value for name, value in cluster.metrics().items() if "celsius" in name}
    )
    assert temperatures == {'baton_gpu_temperature_celsius{gpu="0"}': 61}  # NVML's second GPU.
