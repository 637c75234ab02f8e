"""Measures the KL divergence of baton's int8 and llama.cpp's Q8_0, each from its engine's 16-bit model."""

import re
import struct
import subprocess
from pydoc_data.topics import topics

from lib.baton_up import BUILD
from lib.table import format_table

from peers.llama_peer import LlamaPeer, build_tool

CHUNK_TOKENS = 512
CHUNKS = 8
# Both engines score the same English text: these sections of Python's language reference.
TOPICS = ["objects", "naming", "exceptions", "execmodel", "types"]


def compare_divergence(peer: LlamaPeer) -> str:
    text, logits = peer.scratch / "text", peer.scratch / "logits"
    text.write_text(" ".join(" ".join(topics[name] for name in TOPICS).split()), encoding="utf-8")

    def perplexity(dtype: str, *flags: str) -> str:
        command = [str(build_tool("llama-perplexity")), "--model", str(peer.weights(dtype)), *flags]
        command += ["--threads", str(peer.threads), "--ctx-size", str(CHUNK_TOKENS), "--chunks", str(CHUNKS)]
        command += ["--kl-divergence-base", str(logits)]
        return subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)

    perplexity("f16", "--file", str(text))
    (theirs,) = re.findall(r"Mean +KLD: +([\d.]+)", perplexity("q8_0", "--kl-divergence"))
    # The logits file has an 8-byte magic string and three 32-bit sizes, followed by the token ids.
    tokens = struct.unpack_from(f"<{CHUNKS * CHUNK_TOKENS}i", logits.read_bytes(), 20)
    command = [str(BUILD / "benchmarks/int8_divergence"), str(peer.model), str(CHUNK_TOKENS)]
    ours = subprocess.check_output(command, input=" ".join(map(str, tokens)), text=True)
    row = "Mean KL divergence from 16 bits"
    return format_table(
        "", {"baton, int8": {row: f"{float(ours):.5f}"}, "llama.cpp, Q8_0": {row: f"{float(theirs):.5f}"}}
    )
