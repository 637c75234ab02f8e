"""Which GPU each rank gets, how much of it, and what is said when that cannot be."""

import re
import shutil
import subprocess

import pytest
from cluster import mixed, pair, run_baton, write_config
from paths import BATON, ROOT

LLAMA_8B = ROOT / "config/shapes/llama-3.1-8b"
H100 = 81559


def plan(config):
    """Each group's KV tokens and device."""
    result = run_baton("check", config)
    assert result.returncode == 0, result.stderr
    rows = re.findall(r"^(\w+-\d+) +\d+ +(\d+) .*  (\w.*)$", result.stdout, re.MULTILINE)
    return {name: (int(tokens), device) for name, tokens, device in rows}


def refusal(config):
    result = run_baton("up", config)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    return line


def test_cuda_without_a_gpu_says_so(tmp_path, model, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    config = write_config(tmp_path, model, mixed(device="cuda"))
    reasons = "no NVIDIA driver is installed|the NVIDIA driver finds no GPU|this baton was built without CUDA"
    assert re.fullmatch(
        rf'baton: {config}:9: device is "cuda", but there is no GPU to use: ({reasons})', refusal(config)
    )


def test_without_its_module_baton_serves_from_the_cpu_and_says_why(tmp_path, model):
    alone = shutil.copy(BATON, tmp_path)
    output = subprocess.check_output(
        [alone, "check", write_config(tmp_path, model, mixed(device="auto"))], text=True
    )
    assert "CPU, 1 thread a rank" in output
    assert "none: this baton was built without CUDA" in output


def test_auto_takes_the_gpus_with_the_fewest_ranks(gpus, tmp_path, model):
    gpus(4)
    groups = [*pair(2, 2, device="auto"), *mixed(), *mixed(device="auto", gpus=[0, 2], replicas=2)]
    devices = {name: device for name, (_, device) in plan(write_config(tmp_path, model, groups)).items()}
    assert devices == {
        "prefill-0": "GPU 1, 3",
        "decode-0": "GPU 0, 1",
        "mixed-0": "CPU, 1 thread a rank",
        "mixed-1": "GPU 0",
        "mixed-2": "GPU 2",
    }


def test_mem_fraction_covers_the_weights_and_the_pool(gpus):
    gpus(2, H100)
    weights = 2 * 8_029_995_008 + 4 * 65 * 4096  # Matrices in bf16, and norms in f32.
    token = 32 * 8 * 2 * 128 * 2
    tokens = {name: tokens for name, (tokens, _) in plan(ROOT / "config/gpu.toml").items()}
    assert tokens["prefill-0"] == pytest.approx((0.78 * H100 * 2**20 - weights) / token, abs=32)
    assert tokens["decode-0"] == pytest.approx((0.83 * H100 * 2**20 - weights) / token, abs=32)


@pytest.mark.parametrize(
    ("count", "groups", "message"),
    [
        (2, mixed(gpus=[2]), ":9: gpus names GPU 2, but this host's last is GPU 1"),
        (
            0,
            mixed(gpus=[0]),
            ":9: gpus names GPU 0, but there is no GPU to use: the NVIDIA driver finds no GPU",
        ),
        (
            1,
            mixed(mem_fraction=0.1),
            ":9: mixed-0/rank-0 gets 8.0 GiB of GPU 0, and needs 15.0 GiB before any KV",
        ),
        (1, pair(mem_fraction=0.6), "of GPU 0, which has 79.6 GiB; lower the mem_fraction of prefill-0"),
        (1, mixed(kv_tokens=10**6), "of GPU 0, which has 79.6 GiB; lower the kv_tokens of mixed-0"),
    ],
)
def test_a_plan_that_the_gpus_cannot_hold_is_refused(gpus, tmp_path, count, groups, message):
    gpus(count, H100)
    assert message in refusal(
        write_config(tmp_path, LLAMA_8B, [group | {"device": "auto"} for group in groups])
    )


@pytest.mark.parametrize("keys", [{}, {"kv_tokens": 64}, {"mem_fraction": 0.01}])
def test_a_gpu_that_working_memory_alone_fills_is_not_blamed_on_kv(gpus, tmp_path, model, keys):
    gpus(1, 2048)
    message = refusal(write_config(tmp_path, model, mixed(device="cuda", **keys)))
    assert re.search(r"2\.\d GiB (of|is) working memory.*; spread the ranks", message)
