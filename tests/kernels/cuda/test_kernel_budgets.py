"""Budgets that need no GPU. kernel_table.py prints the figures."""

import re

import pytest
from kernel_table import MODELS, REAL_MODULE, SMS, dry_run, main_launches
from machine_code import Turn, clobbered_operands, delta_rule_loops, longest_turn, main_loops

# A pair of fp8 takes four instructions to widen. It feeds one MMA in MLA with 16 heads, and one or two in GQA
# with heads of 512 or 256. With heads of 64, the softmax leaves no room for the widening.
FP8_BUDGETS = {"mla<fp8, 1,": 13, "gqa<fp8, 512,": 14, "gqa<fp8, 256,": 11, "gqa<fp8, 64,": 11}

# The GEMMs of one stream that are known to leave SMs idle, by their kernel and its blocks. The rule that
# slices a matrix decides its bits, and gives these too few slices.
TOO_FEW_BLOCKS = {
    "gpt-oss-120b": {("gemm<bf16, 1, 1, 8, 4, 6>", 32)},  # The router.
    "glm-5.2": {("gemm<fp8, 1, 1, 8, 4, 8>", 96)},  # The queries' channels without RoPE.
}


@pytest.fixture
def loops(gpus):
    gpus(1)
    if not main_loops(REAL_MODULE):
        pytest.skip("this build has no machine code for sm_90")
    return main_loops(REAL_MODULE)


def budget_of(kernel):
    """In instructions for each MMA."""
    for start, budget in FP8_BUDGETS.items():
        if kernel.startswith(start):
            return budget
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
        # 128 blocks leave only 4 of the 132 SMs idle.
        too_few = {
            (launch.kernel, launch.busy_blocks)
            for launch in launches
            if launch.busy_blocks < 0.95 * min(SMS, launch.most_blocks)
        }
        assert too_few == (TOO_FEW_BLOCKS.get(model, set()) if title == "decode, 1 stream" else set()), title
    for launch in ours["decode, 1 stream"]:
        assert launch.bytes_read <= 1.2 * launch.bytes_needed, launch
    for launch in ours["prefill"] + ours["prefill, the end of the longest prompt"]:
        if launch.uses_tensor_cores:
            assert loops[launch.kernel].per_mma <= budget_of(launch.kernel), launch


def test_gqa_of_prompts_and_the_indexer_keep_their_budgets_at_every_size_and_type(loops):
    kernels = [kernel for kernel in loops if re.match(r"gqa<.*true>|score_keys", kernel)]
    assert len(kernels) == 12
    for kernel in kernels:
        assert loops[kernel].per_mma <= budget_of(kernel), kernel


def test_the_delta_rule_spends_its_instructions_on_the_state(loops):
    turns = delta_rule_loops(REAL_MODULE)
    assert turns
    for kernel, turn in turns.items():
        assert turn.per_product <= 1.4, kernel
        assert not re.search(r"\b(LDG|STG|BAR)", "\n".join(turn.instructions)), kernel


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
