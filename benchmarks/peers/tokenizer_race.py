"""Times baton's tokenizer and the `tokenizers` library on one thread, and checks that their ids agree."""

import argparse
import ctypes
import gettext
import json
import multiprocessing
import os
import statistics
import subprocess
import sysconfig
import tempfile
import time
from array import array
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics
from random import Random

import tokenizers
from huggingface_hub import hf_hub_download
from lib.table import print_table
from lib.usage import peak_resident_bytes

ROOT = Path(__file__).parents[2]
MB = 10**6
NO_LIMIT = 2**63
CONTEXT_TOKENS = 524_288
# What each huge word is drawn from.
HUGE_WORDS = {
    "Random letters": "abcdefghijklmnopqrstuvwxyz",
    "One letter": "e",
    "Spaces": " ",
    "Digits": "0123456789",
    "Han": "".join(map(chr, range(0x4E00, 0x5600))),
    "Combining marks": "\u0301\u0323\u0315",
}


@dataclass
class Run:
    seconds: float  # Of CPU time.
    ids: bytes
    grown_bytes: int = 0  # Peak resident memory, less the text and what was resident before.
    longest_gap: float = 0  # The most CPU time between two calls of `go_on`.


def reset_peak(pid: int) -> int:
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return peak_resident_bytes(pid)


class Baton:
    def __init__(self, folder: Path) -> None:
        program = Path(os.environ["BATON_BUILD"]) / "benchmarks/tokenizer_benchmark"
        self._process = subprocess.Popen(
            [program, folder, "--files"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._read()

    def _read(self) -> dict[str, float]:
        assert self._process.stdout
        return dict(json.loads(self._process.stdout.readline()))

    def encode(self, file: Path, max_tokens: int = NO_LIMIT) -> Run:
        before = reset_peak(self._process.pid)
        print(max_tokens, file, file=self._process.stdin, flush=True)
        answer = self._read()
        grown = peak_resident_bytes(self._process.pid) - before - file.stat().st_size
        return Run(answer["seconds"], Path(f"{file}.ids").read_bytes(), grown, answer["longest_gap"])

    def close(self) -> None:
        self._process.communicate()


class Peer:
    """It starts with an empty cache of words, which it then keeps from call to call."""

    def __init__(self, folder: Path) -> None:
        self._tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).compile()

    def encode(self, file: Path) -> Run:
        text = file.read_bytes().decode()
        # Python keeps the UTF-8 that this makes. So the peer is timed from UTF-8 to ids, as baton is.
        ctypes.pythonapi.PyUnicode_AsUTF8(ctypes.py_object(text))
        ctypes.CDLL(None).malloc_trim(0)
        before = reset_peak(os.getpid())
        start = time.process_time()
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        seconds = time.process_time() - start
        grown = peak_resident_bytes(os.getpid()) - before
        return Run(seconds, array("i", encoding.ids).tobytes(), grown)


def read_all(files: Iterable[Path]) -> str:
    return "".join(file.read_text(errors="replace") for file in sorted(files))


def translations() -> str:
    """Some messages in each language that this system has."""
    texts = []
    for file in sorted(Path("/usr/share/locale").glob("*/LC_MESSAGES/coreutils.mo")):
        with file.open("rb") as catalog:
            texts.append("\n".join(vars(gettext.GNUTranslations(catalog))["_catalog"].values())[:60_000])
    return "".join(texts)


def corpora() -> dict[str, str]:
    manuals = [*Path("/usr/share/common-licenses").iterdir(), *Path("/usr/share/perl").rglob("*.pod")]
    python = Path(sysconfig.get_path("stdlib")).glob("*.py")
    texts = {
        "Prose": "".join(topics.values()) + read_all(manuals),
        "Code": read_all(python)[: 2 * MB] + read_all((ROOT / "actors").rglob("*.?pp"))[: 2 * MB],
        "Many languages": translations(),
    }
    return {name: text for name, text in texts.items() if text}


def require_same_ids(name: str, ours: Run, theirs: Run) -> None:
    if ours.ids != theirs.ids:
        raise SystemExit(f"{name}: baton's ids differ from those of tokenizers")


def race_on_text(folder: Path, name: str, text: str, rounds: int, scratch: Path) -> dict[str, str]:
    """Alternate slices make two texts that are alike. One is timed, and the other warms the peer's cache."""
    slices = [text[start : start + 50_000] for start in range(0, len(text), 50_000)]
    timed, other = scratch / "timed", scratch / "other"
    timed.write_bytes("".join(slices[::2]).encode())
    other.write_bytes("".join(slices[1::2]).encode())
    megabytes = timed.stat().st_size / MB
    baton = Baton(folder)
    ours: list[float] = []
    theirs: dict[str, list[float]] = {"first text": [], "new text": [], "same text": []}
    for _ in range(rounds):
        cold, warm = Peer(folder), Peer(folder)
        theirs["first text"].append(cold.encode(timed).seconds)
        baton.encode(other)
        run = baton.encode(timed)
        ours.append(run.seconds)
        warm.encode(other)
        theirs["new text"].append(warm.encode(timed).seconds)
        again = warm.encode(timed)
        theirs["same text"].append(again.seconds)
        require_same_ids(name, run, again)
    baton.close()
    cells = {"Size, MB": f"{megabytes:.1f}", "baton, MB/s": f"{megabytes / statistics.median(ours):.0f}"}
    for case, seconds in theirs.items():
        ratios = [peer / own for peer, own in zip(seconds, ours, strict=True)]
        cells[f"`tokenizers`, {case}, MB/s"] = f"{megabytes / statistics.median(seconds):.0f}"
        cells[f"Ratio, {case}"] = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    return cells


def encode_in_new_peer(folder: Path, file: Path) -> Run:
    return Peer(folder).encode(file)


def race_on_word(folder: Path, name: str, size: int, scratch: Path) -> dict[str, str]:
    """Each side gets a new process, so that memory left over from another word hides none of its growth."""
    letters = HUGE_WORDS[name]
    file = scratch / "word"
    file.write_bytes("".join(Random(0).choices(letters, k=size // len(letters[0].encode()))).encode())
    baton = Baton(folder)
    ours = baton.encode(file)
    limited = baton.encode(file, CONTEXT_TOKENS)
    baton.close()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        theirs = pool.submit(encode_in_new_peer, folder, file).result()
    require_same_ids(name, ours, theirs)
    return {
        "baton, s": f"{ours.seconds:.2f}",
        "`tokenizers`, s": f"{theirs.seconds:.2f}",
        "Ratio": f"{theirs.seconds / ours.seconds:.1f}",
        "The ids, MB": f"{len(ours.ids) / MB:.0f}",
        "baton's peak, MB": f"{max(ours.grown_bytes, 0) / MB:.0f}",
        "`tokenizers`' peak, MB": f"{theirs.grown_bytes / MB:.0f}",
        "Refused after, ms": "It fits" if limited.ids else f"{limited.seconds * 1000:.0f}",
        "Longest stretch, ms": f"{limited.longest_gap * 1000:.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/tokenizer", description=__doc__)
    parser.add_argument("--folder", type=Path, help="holds tokenizer.json (default: SmolLM2's, downloaded)")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--word-mb", type=int, default=10, help="the size of each huge word, or 0 for none")
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    folder = (
        arguments.folder
        or Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")).parent
    )
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        print_table(
            f"tokenizers {tokenizers.__version__}",
            {
                name: race_on_text(folder, name, text, arguments.rounds, scratch)
                for name, text in corpora().items()
            },
        )
        if arguments.word_mb > 0:
            print_table(
                f"One word of {arguments.word_mb} MB",
                {name: race_on_word(folder, name, arguments.word_mb * MB, scratch) for name in HUGE_WORDS},
            )


if __name__ == "__main__":
    main()
