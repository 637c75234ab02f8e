"""Whole clusters: DeepSeek-V4-Flash from three kinds of file, and a small one that is served."""

import itertools
import re
import tomllib
from pathlib import Path

import pytest
from cluster import Cluster, run_baton
from importing import Imported, imported
from paths import ROOT
from streams import request

FLASH = sorted((Path(__file__).parent / "flash").iterdir())
HARDWARE = ("--gpu-memory", "180GB", "--model", ROOT / "config/shapes/deepseek-v4-flash")


def test_flash_becomes_the_example_config():
    flash = Imported(*FLASH)
    example = tomllib.loads((ROOT / "config/deepseek-v4-flash.toml").read_text())
    parsers = {"tool_call_parser": "deepseekv4", "reasoning_parser": "think"}
    assert flash.config["model"] == example["model"] | parsers
    assert flash.config["server"] == {"host": "0.0.0.0", "port": 8000, "sglang_compatible": True}
    assert flash.config["admission"] == example["admission"] | {"max_token_gap": "0s"}
    assert flash.config["speculation"] == {"method": "mtp", "max_draft_tokens": 3}
    prefill, decode = example["group"]
    assert flash.groups == [prefill | {"chunk_tokens": 8192}, decode | {"max_graph_batch": 32}]


def test_all_else_is_listed():
    flash = Imported(*FLASH)
    assert {setting: reason.partition(":")[0] for setting, reason in flash.listed.items()} == {
        "--max-concurrent-requests 256": "No counterpart",
        "HF_TOKEN": "Read by `baton up` too, from its environment",
        "NCCL_DEBUG": "Read by `baton up` too, from its environment",
        "SGLANG_DISAGGREGATION_WAITING_TIMEOUT": "Not needed",
        "--disaggregation-transfer-backend nixl": "Not needed",
        "--host 0.0.0.0": "Not needed",
        "--policy cache_aware": "Not needed",
        "--port 30001": "Not needed",
        "--port 30002": "Not needed",
        "--trust-remote-code": "Not needed",
    }
    assert "--trust-remote-code  (prefill, decode)" in flash.text
    assert "10, of which 1 with no counterpart" in flash.notes


def test_the_order_of_the_files_does_not_matter():
    assert len({Imported(*files).text for files in itertools.permutations(FLASH)}) == 1


def test_they_can_be_pasted_together():
    assert imported(*(file.read_text() for file in FLASH)).config == Imported(*FLASH).config


def check(tmp_path, config):
    (tmp_path / "cluster.toml").write_text(config.text)
    result = run_baton("check", tmp_path / "cluster.toml", *HARDWARE)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_ratio_without_the_hardware_is_left_to_fill_in(tmp_path):
    flash = Imported(*FLASH)
    assert '# [hicache]\n# host_size = "?GB"' in flash.text
    assert "import again with --gpu-memory" in flash.notes
    check(tmp_path, flash)


def test_a_ratio_multiplies_the_pool_that_check_plans(tmp_path):
    flash = Imported(*FLASH, *HARDWARE)
    pool = float(re.search(r"prefill-0 +4 +\d+ +([\d.]+) GiB", check(tmp_path, flash))[1]) * 2**30
    host = float(flash.config["hicache"]["host_size"].removesuffix("GB")) * 1e9
    assert host == pytest.approx(1.5 * pool, abs=0.13e9)  # Both are rounded to a tenth.


def test_an_imported_cluster_serves(tmp_path, model, cold):
    server = f"sglang serve {model} --device cpu --max-total-tokens 1k --chunked-prefill-size 16"
    config = imported(
        f"{server} --disaggregation-mode prefill --tp 2 --enable-hicache --hicache-size 0.01",
        f"{server} --disaggregation-mode decode",
        "smg launch --host 127.0.0.1 --port 0",
    )
    (tmp_path / "cluster.toml").write_text(config.text)
    cluster = Cluster(tmp_path / "cluster.toml")
    try:
        cluster.wait_until_started()
        assert {"prefill-0/rank-1", "decode-0/rank-0", "hicache"} <= cluster.actors().keys()
        assert cluster.answer(request(40, 5)) == cold(request(40, 5))
    finally:
        cluster.stop()
