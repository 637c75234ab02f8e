"""Measures what baton's bf16, int8 and int4 lose, by KL divergence, beside transformers and llama.cpp."""

import re
import struct
import subprocess
from pathlib import Path
from pydoc_data.topics import topics

from lib.baton_up import BUILD
from lib.table import format_table

from peers.llama_peer import LlamaPeer, build_tool

CHUNK_TOKENS = 512
CHUNKS = 8
# All engines score the same English text: these sections of Python's language reference.
TOPICS = ["objects", "naming", "exceptions", "execmodel", "types"]


def compare_divergence(peer: LlamaPeer, transformers_python: Path | None) -> str:
    """baton and transformers are held to their own f32, and llama.cpp to its own f16."""
    text, logits = peer.scratch / "text", peer.scratch / "logits"
    text.write_text(" ".join(" ".join(topics[name] for name in TOPICS).split()), encoding="utf-8")

    def perplexity(weights: Path, *flags: str) -> str:
        command = [str(build_tool("llama-perplexity")), "--model", str(weights), *flags]
        command += ["--threads", str(peer.threads), "--ctx-size", str(CHUNK_TOKENS), "--chunks", str(CHUNKS)]
        command += ["--kl-divergence-base", str(logits)]
        return subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)

    def llama_divergence(weights: Path) -> float:
        (mean,) = re.findall(r"Mean +KLD: +([\d.]+)", perplexity(weights, "--kl-divergence"))
        return float(mean)

    perplexity(peer.weights("f16"), "--file", str(text))
    # The logits file has an 8-byte magic string and three 32-bit sizes, followed by the token ids.
    tokens = struct.unpack_from(f"<{CHUNKS * CHUNK_TOKENS}i", logits.read_bytes(), 20)

    def divergences(program: list[Path], *quantizations: str) -> list[float]:
        command = [*map(str, program), str(peer.model), str(CHUNK_TOKENS), *quantizations]
        output = subprocess.check_output(command, input=" ".join(map(str, tokens)), text=True)
        return [float(line) for line in output.split()]

    rows = ["bf16, beside transformers", "int8, beside Q8_0", "int4, beside Q4_0"]
    ours = dict(
        zip(rows, divergences([BUILD / "benchmarks/divergence"], "none", "int8", "int4"), strict=True)
    )
    theirs = {
        rows[1]: llama_divergence(peer.weights("q8_0")),
        rows[2]: llama_divergence(peer.weights("q4_0")),
    }
    if transformers_python:
        (theirs[rows[0]],) = divergences(
            [transformers_python, Path(__file__).with_name("transformers_divergence.py")]
        )
    columns = {"baton": ours, "The peer": theirs}
    return format_table(
        "Mean KL divergence",
        {name: {row: f"{value:.3g}" for row, value in column.items()} for name, column in columns.items()},
    )
