"""Budgets that need no GPU. kernel_table.py prints the figures."""

import pytest
from kernel_table import MODELS, REAL_MODULE, SMS, dry_run, main_launches
from machine_code import Turn, clobbered_operands, longest_turn, main_loops


@pytest.fixture
def loops(gpus):
    gpus(1)
    if not main_loops(REAL_MODULE):
        pytest.skip("this build has no machine code for sm_90")
    return main_loops(REAL_MODULE)


def budget_of(kernel):
    """In instructions for each MMA. With 16 heads, a pair of fp8 feeds one MMA, and takes four to widen."""
    if kernel.startswith("mla<fp8, 1,"):
        return 13
    return 6 if kernel.startswith("gemm") else 10


@pytest.mark.parametrize("model", MODELS)
def test_the_main_kernels_of_each_step_keep_their_budgets(loops, model):
    steps = dry_run(model)
    ours = {
        title: [launch for launch, _ in main_launches(step) if launch.kernel != "cuBLASLt"]
        for title, step in steps.items()
    }
    assert all(ours.values())
    for title, launches in ours.items():
        for launch in launches:
            # 128 blocks leave only 4 of the 132 SMs idle.
            assert launch.busy_blocks >= 0.95 * min(SMS, launch.most_blocks), (title, launch)
    for launch in ours["decode, 1 stream"]:
        assert launch.bytes_read <= 1.2 * launch.bytes_needed, launch
    for launch in ours["prefill"] + ours["prefill, the end of the longest prompt"]:
        assert loops[launch.kernel].per_mma <= budget_of(launch.kernel), launch


def test_main_loops_copy_16_bytes_at_a_time_and_the_large_gemms_use_warpgroups(loops):
    for kernel, turn in loops.items():
        text = "\n".join(turn.instructions)
        if kernel.startswith(("gemm", "gqa")):
            assert "LDGSTS.E.BYPASS.128" in text, kernel
        if kernel.startswith("gemm") and ", 128, " in kernel:
            assert "HGMMA.64x128x16" in text, kernel
            assert text.count("WARPGROUP.DEPBAR") * 4 == text.count("HGMMA"), f"{kernel} waits for each MMA"


def test_nothing_writes_the_registers_of_a_warpgroup_mma_in_flight(loops):
    with_warpgroups = {
        kernel: turn for kernel, turn in loops.items() if "HGMMA" in "".join(turn.instructions)
    }
    assert with_warpgroups
    for kernel, turn in with_warpgroups.items():
        assert clobbered_operands(turn) == [], kernel


def test_a_load_into_the_weights_of_an_mma_in_flight_is_found():
    load = "LDSM.16.M88.4 R2, [R0]"
    mma = "HGMMA.64x64x16.F32.BF16 R24, R4, gdesc[UR4], R24, gsb0"
    assert clobbered_operands(Turn((load, mma, "WARPGROUP.DEPBAR.LE gsb0, 0x1"))) == [load]
    assert clobbered_operands(Turn((load, mma, "WARPGROUP.DEPBAR.LE gsb0, 0x0"))) == []


def test_a_turn_is_the_longest_way_that_is_not_rare():
    lines = [
        "@P0 BRA 0x30",
        "FADD",
        "FMUL",
        "HMMA.16816",
        "@P1 BRA 0x80",
        "PMTRIG 0x1",
        "STG",
        "STG",
        "@P2 BRA 0x0",
    ]
    turn = longest_turn({16 * index: line for index, line in enumerate(lines)}, 0, 0x80)
    assert (len(turn.instructions), turn.mmas) == (6, 1)
