"""`baton selftest` on emulated GPUs. test_bundle.py runs all of it on the CPU."""

import re
import subprocess

import pytest
from cluster import run_baton
from paths import BATON


@pytest.fixture
def selftest(tmp_path):
    def run(*flags):
        result = run_baton("selftest", "--device", "cuda", "--output", tmp_path / "out", *flags)
        return result, dict(re.findall(r"^(\w+): (.*) \(\d+ s\)$", result.stdout, re.MULTILINE))

    return run


def test_it_runs_the_chosen_steps_and_nccl_on_one_gpu(gpus, selftest):
    gpus(1)
    result, outcomes = selftest("--steps", "nccl")
    assert result.returncode == 0
    assert outcomes == {"device": "passed", "nccl": "passed"}
    assert "NCCL, 4 ranks that share GPUs" in result.stdout


def test_the_fixtures_are_near_transformers_on_the_default_kernels_too(gpus, tmp_path):
    gpus(1)
    command = [BATON, "selftest", "--device", "cuda", "--steps", "fixtures", "--output", tmp_path]
    output = subprocess.check_output(command, text=True)
    errors = re.findall(r"RMS error ([\d.]+) .* transformers in bf16 has ([\d.]+)", output)
    assert len(errors) == 2
    assert all(0 < float(ours) < 2 * float(theirs) for ours, theirs in errors)


def test_it_names_a_wrong_kernel_and_goes_on(gpus, selftest, monkeypatch, tmp_path):
    gpus(1)
    monkeypatch.setenv("EMULATED_WRONG_MMA", "1")
    result, outcomes = selftest("--steps", "nccl,kernels")
    assert result.returncode == 1
    assert outcomes == {
        "device": "passed",
        "kernels": f"FAILED; see {tmp_path}/out/kernels.log",
        "nccl": "passed",
    }
    assert re.search(r"MoE of MXFP4 weights, in bf16 +value \d+ of token", result.stdout)
    assert "in f32" not in result.stdout  # The scalar kernels use no tensor core.


def test_a_hung_step_ends_at_the_deadline_with_the_results_so_far(gpus, selftest, monkeypatch, tmp_path):
    gpus(1)
    monkeypatch.setenv("EMULATED_HANG_FILE", str(tmp_path / "hang"))
    (tmp_path / "hang").touch()
    result, outcomes = selftest("--steps", "kernels,nccl", "--deadline", "4s")
    assert result.returncode == 1
    assert list(outcomes.values()) == [
        "passed",
        "stopped at the deadline",
        "not run: the deadline has passed",
    ]
    assert re.search(
        r"Emulated GPU.*\nkernels\.\.\.\n", (tmp_path / "out/results.txt").read_text(), re.DOTALL
    )


def test_an_output_that_is_a_file_is_named_and_kept(selftest, tmp_path):
    (tmp_path / "out").write_text("notes")
    result, _ = selftest()
    assert result.returncode == 1
    assert f'--output: cannot make the folder "{tmp_path}/out"' in result.stderr
    assert (tmp_path / "out").read_text() == "notes"


def test_without_a_gpu_it_says_why_and_stops(gpus, selftest):
    gpus(0)
    result, outcomes = selftest()
    assert result.returncode == 1
    assert list(outcomes) == ["device"]
    assert "the NVIDIA driver finds no GPU" in result.stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--steps", "kernel"], "kernel not in {device,kernels,"),
        (["--deadline", "8"], "--deadline must be a duration"),
    ],
)
def test_a_bad_flag_is_named(selftest, flags, message):
    result, outcomes = selftest(*flags)
    assert result.returncode != 0
    assert message in result.stderr
    assert not outcomes
