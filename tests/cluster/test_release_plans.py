"""The memory plans of the recent releases, from their config.json and a GPU's size alone."""

import re

import pytest
from cluster import run_baton
from paths import ROOT

SHAPES = ROOT / "config/shapes"


def check(tmp_path, name, tp, model=""):
    config = tmp_path / "cluster.toml"
    config.write_text(
        f'[model]\npath = "{SHAPES / name}"\n{model}\n[[group]]\nrole = "mixed"\ntp = {tp}\ndevice = "cuda"\n'
    )
    return run_baton("check", config, "--gpu-memory", "288GB")


@pytest.mark.parametrize(
    ("name", "tp", "token_bytes", "state_pages"),
    [
        ("qwen3.5-27b", 1, 65536, 75),
        ("gpt-oss-120b", 2, 36864, 5),
        ("gemma-4-31b", 4, 81920, 330),
        ("glm-5.2", 8, 95232, 0),
    ],
)
def test_the_plan_has_the_releases_sizes(tmp_path, name, tp, token_bytes, state_pages):
    result = check(tmp_path, name, tp)
    assert result.returncode == 0, result.stderr
    assert f"{token_bytes} bytes a token" in result.stdout
    assert re.findall(r"checkpoint, takes (\d+) pages", result.stdout) == (
        [str(state_pages)] if state_pages else []
    )


def test_a_longer_context_needs_yarn(tmp_path):
    longer = "context_length = 1000000\n"
    refused = check(tmp_path, "qwen3.5-4b", 1, longer)
    assert refused.returncode == 1
    assert "the model's is 262144" in refused.stderr

    yarn = """config_overrides = '{"rope_scaling": {"rope_type": "yarn", "factor": 4}}'"""
    assert "context  1000000 tokens" in check(tmp_path, "qwen3.5-4b", 1, longer + yarn).stdout


@pytest.mark.parametrize(("size", "warns"), [("100MB", True), ("200MB", False)])
def test_a_host_tier_too_small_for_a_state_checkpoint_gets_a_warning(tmp_path, size, warns):
    result = check(tmp_path, "qwen3.5-27b", 1, f'[hicache]\nhost_size = "{size}"')
    assert result.returncode == 0, result.stderr
    assert ("can hit there with fewer than 76" in result.stdout + result.stderr) == warns
