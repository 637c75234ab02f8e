"""Repeats the dense-model timings of `baton selftest` in PyTorch with bf16.

    torch_peer.py DEVICE SHAPE ONE_CONTEXT STREAMS STREAMS_CONTEXT PROMPT_TOKENS

Each line of output is a title, a tab and a figure. On a GPU, each step runs as a CUDA graph. RoPE, KV cache
writes and sampling are left out, and the KV cache is not paged. All of that favours PyTorch.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from lib.shape import Shape
from torch.nn import functional

Cache = tuple[torch.Tensor, torch.Tensor]


def on_gpu() -> bool:
    return bool(torch.get_default_device().type == "cuda")


def noise(*size: int) -> torch.Tensor:
    return torch.randn(*size, dtype=torch.bfloat16).mul_(size[-1] ** -0.5)


def timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    if on_gpu():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def best_seconds(call: Callable[[], object], calls: int) -> float:
    """Returns the seconds per call in the fastest of several rounds. On a GPU, a round is one CUDA graph."""
    if not on_gpu():
        return min(timed(call) for _ in range(2))
    timed(call)  # Loads the kernels before the graph is captured.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            call()
    return min(timed(graph.replay) for _ in range(4)) / calls


class Layer:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.qkv = noise((shape.heads + 2 * shape.kv_heads) * shape.head_dim, shape.hidden)
        self.output = noise(shape.hidden, shape.heads * shape.head_dim)
        self.gate_up = noise(2 * shape.inner, shape.hidden)
        self.down = noise(shape.hidden, shape.inner)

    def attend(self, heads: torch.Tensor, cache: Cache | None) -> torch.Tensor:
        shape = self.shape
        queries, keys, values = heads.split([shape.heads, shape.kv_heads, shape.kv_heads], dim=1)
        if cache is not None:
            # GQA: the query heads that share a KV head go on the token axis, so each key is read once.
            return functional.scaled_dot_product_attention(queries.unflatten(1, (shape.kv_heads, -1)), *cache)
        by_head = (part.transpose(0, 1)[None] for part in (queries, keys, values))
        return functional.scaled_dot_product_attention(*by_head, is_causal=True, enable_gqa=True)[
            0
        ].transpose(0, 1)

    def __call__(self, state: torch.Tensor, cache: Cache | None) -> torch.Tensor:
        hidden = [self.shape.hidden]
        heads = functional.linear(functional.rms_norm(state, hidden), self.qkv)
        attended = self.attend(heads.unflatten(1, (-1, self.shape.head_dim)), cache)
        state = state + functional.linear(attended.flatten(1), self.output)
        gate, up = functional.linear(functional.rms_norm(state, hidden), self.gate_up).chunk(2, dim=-1)
        return state + functional.linear(functional.silu(gate) * up, self.down)


class Model:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.layers = [Layer(shape) for _ in range(shape.layers)]
        self.head = noise(shape.vocabulary, shape.hidden)

    def step_seconds(self, tokens: int, context: int = 0) -> float:
        """Times a decode step of `tokens` streams or, if `context` is 0, a prefill of `tokens` tokens."""
        size = (tokens, self.shape.kv_heads, context, self.shape.head_dim)
        caches = [(noise(*size), noise(*size)) if context else None for _ in self.layers]
        first_state = noise(tokens, self.shape.hidden)

        def step() -> torch.Tensor:
            state = first_state
            for layer, cache in zip(self.layers, caches, strict=True):
                state = layer(state, cache)
            return functional.linear(state if context else state[-1], self.head)

        return best_seconds(step, 1)


def report(title: str, figure: str) -> None:
    print(title, figure, sep="\t", flush=True)


def report_ceilings() -> None:
    source = noise(32768, 8192)
    target = torch.empty_like(source)
    report(
        "Memory bandwidth",
        f"{2 * source.nbytes / best_seconds(lambda: target.copy_(source), 10) / 1e9:.0f} GB/s",
    )
    size = 8192 if on_gpu() else 1024
    left, right = noise(size, size), noise(size, size)
    report(
        "Matrix rate",
        f"{2 * size**3 / best_seconds(lambda: functional.linear(left, right), 10) / 1e12:.4g} TFLOP/s",
    )


def main() -> None:
    device, folder, *sizes = sys.argv[1:]
    one_context, streams, streams_context, prompt_tokens = map(int, sizes)
    torch.set_default_device(device)
    report_ceilings()
    model = Model(Shape.of(Path(folder)))
    report(
        f"Decode, 1 stream at {one_context} tokens",
        f"{1e3 * model.step_seconds(1, one_context):.3f} ms a step",
    )
    seconds = model.step_seconds(streams, streams_context)
    report(f"Decode, {streams} streams at {streams_context} tokens", f"{1e3 * seconds:.3f} ms a step")
    report(f"Prefill, {prompt_tokens} tokens", f"{1e3 * model.step_seconds(prompt_tokens):.2f} ms")


if __name__ == "__main__":
    main()
