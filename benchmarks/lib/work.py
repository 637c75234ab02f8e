"""The workloads on which baton and its peers are timed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Work:
    title: str
    prompt_tokens: int
    # Decode steps after the prompt. With 0, the workload measures prefill instead of decode.
    steps: int
    streams: int = 1
    quantization: str = "none"

    @property
    def kv_tokens(self) -> int:
        """The KV cache that each engine gets."""
        return self.streams * (self.prompt_tokens + self.steps + 256)


def works_of(prefix: str, title: str, quantization: str) -> dict[str, Work]:
    return {
        f"{prefix}prefill": Work(f"{title}, prefill", 512, steps=0, quantization=quantization),
        f"{prefix}decode": Work(f"{title}, decode", 32, steps=128, quantization=quantization),
        f"{prefix}streams": Work(f"{title}, 16 streams", 32, steps=64, streams=16, quantization=quantization),
    }


WORKS = {
    **works_of("", "16 bits", "none"),
    "long": Work("16 bits, decode at 4,096", prompt_tokens=4096, steps=64),
    **works_of("int8-", "int8 beside Q8_0", "int8"),
    **works_of("int4-", "int4 beside Q4_0", "int4"),
}
