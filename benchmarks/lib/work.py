"""The workloads on which baton and llama.cpp are timed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Work:
    title: str
    prompt_tokens: int
    # Decode steps after the prompt. With 0, the workload measures prefill instead of decode.
    steps: int
    streams: int = 1
    is_int8: bool = False


WORKS = {
    "prefill": Work("prefill, 512 tokens", prompt_tokens=512, steps=0),
    "decode": Work("decode, one stream", prompt_tokens=32, steps=128),
    "streams": Work("decode, 16 streams", prompt_tokens=32, steps=64, streams=16),
    "long": Work("decode, one stream at 4,096 tokens of context", prompt_tokens=4096, steps=64),
    "int8-prefill": Work("int8 beside Q8_0, prefill", prompt_tokens=512, steps=0, is_int8=True),
    "int8-decode": Work("int8 beside Q8_0, decode", prompt_tokens=32, steps=128, is_int8=True),
}
