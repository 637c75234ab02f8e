"""DeepSeek-V4-Flash's memory plan, from its config.json and a GPU's size alone."""

import re

from cluster import run_baton
from paths import ROOT


def check(gpu_memory):
    config, shape = ROOT / "config/deepseek-v4-flash.toml", ROOT / "config/shapes/deepseek-v4-flash"
    return run_baton("check", config, "--model", shape, "--gpu-memory", gpu_memory)


def test_the_plan_has_the_releases_sizes():
    result = check("180GB")
    assert result.returncode == 0, result.stderr
    for line in ("from 148.6 GiB of tensors", "4501 bytes a token", "context  524288 tokens", "(300 GB)"):
        assert line in result.stdout
    assert len(re.findall(r"^GPU \d", result.stdout, re.MULTILINE)) == 8


def test_a_gpu_that_is_too_small_is_refused():
    result = check("40GB")
    assert result.returncode == 1
    assert "prefill-0/rank-0 gets 29.1 GiB of GPU 0" in result.stderr


def test_a_size_without_a_unit_is_refused():
    result = check("180")
    assert result.returncode == 1
    assert "--gpu-memory" in result.stderr
