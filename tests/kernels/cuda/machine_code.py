"""What a usual turn of each kernel's main loop costs, read from its SASS for sm_90."""

import os
import re
import subprocess
import sysconfig
from dataclasses import dataclass
from functools import cache
from pathlib import Path

TOOLS = Path(sysconfig.get_path("purelib")) / "nvidia/cu13/bin"
DTYPES = ["f32", "bf16", "f16", "fp8", "fp8", "MXFP4", "int8", "int4", "NVFP4"]
DTYPES += ["rowwise fp8", "rowwise int8", "rowwise int4"]


def short_name(demangled):
    """Such as gemm<fp8, 2, 1, 8, 4, 6>."""
    name = re.sub(r"\(baton::kernels::Dtype\)(\d+)", lambda number: DTYPES[int(number[1])], demangled)
    return re.sub(r"^void |baton::kernels::cuda::|\(anonymous namespace\)::", "", name).split("(")[0]


def mmas_in(instruction):
    """In units of one warp's m16n8k16."""
    if warpgroup := re.search(r"HGMMA\.64x(\d+)x16", instruction):
        return int(warpgroup[1]) // 8
    return int("HMMA.16816" in instruction)


def branch_target(instruction):
    branch = re.search(r"\bBRA\b.* 0x([0-9a-f]+)", instruction)
    return int(branch[1], 16) if branch else None


@dataclass(frozen=True)
class Turn:
    instructions: tuple = ()

    @property
    def mmas(self):
        return sum(map(mmas_in, self.instructions))

    @property
    def per_mma(self):
        return len(self.instructions) / self.mmas

    @property
    def products(self):
        """In f32, outside the tensor cores."""
        return sum(instruction.startswith(("FFMA", "FMUL")) for instruction in self.instructions)

    @property
    def per_product(self):
        return len(self.instructions) / self.products


def longest_turn(code, first, last):
    """The longest way from a loop's first instruction to its last that passes no mark_rare_path()."""
    ways = {first: ()}
    for address in range(first, last + 1, 16):
        instruction = code[address]
        if address not in ways or "PMTRIG" in instruction:
            continue
        way = (*ways[address], instruction)
        if address == last:
            return Turn(way)
        target = branch_target(instruction)
        always_leaves = re.match(r"(BRA 0x|EXIT)", instruction)
        for following in ([] if always_leaves else [address + 16]) + ([target] if target else []):
            if address < following <= last and len(way) > len(ways.get(following, ())):
                ways[following] = way
    return Turn()


def registers_written(instruction):
    """By anything but a warpgroup MMA."""
    written = re.match(r"(?:@\S+ )?(?!HGMMA)(\S+) (?:U?P\w, )?R(\d+)", instruction)
    if not written:
        return set()
    widths = {r"\.128|LDSM.*\.4$|HMMA": 4, r"\.64|\.WIDE|LDSM.*\.2$|CS2R$": 2, "": 1}
    width = next(width for suffix, width in widths.items() if re.search(suffix, written[1]))
    return set(range(int(written[2]), int(written[2]) + width))


def clobbered_operands(turn):
    """The instructions that write a register while a warpgroup MMA may still read or write it.

    The compiler promises nothing here, and the hardware does not wait.
    """
    in_flight = [set()]  # For each committed group, oldest first, and then for the open one.
    clobbers = []
    for instruction in turn.instructions * 2:
        if mma := re.match(r"HGMMA\.64x(\d+)x16\S* R(\d+), R(\d+)", instruction):
            tokens, sums, weights = map(int, mma.groups())
            in_flight[-1] |= {*range(sums, sums + tokens // 2), *range(weights, weights + 4)}
            if "gsb0" in instruction:
                in_flight.append(set())
        elif wait := re.match(r"WARPGROUP\.DEPBAR\.LE gsb0, (\w+)", instruction):
            in_flight = in_flight[-1 - int(wait[1], 16) :]
        elif registers_written(instruction) & set().union(*in_flight):
            clobbers.append(instruction)
    return clobbers


@cache
def kernels_in(module):
    """Each kernel's instructions, by their addresses."""
    environment = os.environ | {"PATH": f"{TOOLS}:{os.environ['PATH']}"}
    listing = subprocess.check_output(["cuobjdump", "-sass", "-arch", "sm_90a", module], env=environment)
    return {
        short_name(function.partition("\n")[0]): {
            int(address, 16): text
            for address, text in re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", function)
        }
        for function in subprocess.check_output(["c++filt"], input=listing).decode().split("Function : ")[1:]
    }


def turns_in(code):
    backwards = [(branch_target(text), address) for address, text in code.items()]
    return [longest_turn(code, first, last) for first, last in backwards if first and first < last]


@cache
def delta_rule_loops(module):
    """By kernel, the loop over tokens. It is the innermost loop that multiplies."""
    return {
        kernel: min(
            (turn for turn in turns_in(code) if turn.products), key=lambda turn: len(turn.instructions)
        )
        for kernel, code in kernels_in(module).items()
        if kernel.startswith("delta_rule")
    }


@cache
def main_loops(module):
    """By kernel, for those that use tensor cores."""
    return {
        kernel: max(turns_in(code), key=lambda turn: (turn.mmas, len(turn.instructions)))
        for kernel, code in kernels_in(module).items()
        if any(map(mmas_in, code.values()))
    }
