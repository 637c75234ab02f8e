"""What `visit` measures of baton, in PyTorch with bf16, as JSON: torch_peer.py DEVICE SHAPE PROMPT_TOKENS

Decode is a CUDA graph. Rotation and sampling are left out, which favours PyTorch.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from shape import Shape
from torch.nn import functional

STREAMS = 32
CONTEXT = 4096


def noise(*size: int) -> torch.Tensor:
    return torch.randn(*size, dtype=torch.bfloat16) * size[-1] ** -0.5


def seconds(call: Callable[[], object], calls: int) -> float:
    """For one call, in the best of several rounds."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        for _ in range(calls):
            call()
        if torch.get_default_device().type == "cuda":
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / calls)
    return min(times)


def as_graph(call: Callable[[], object]) -> Callable[[], object]:
    if torch.get_default_device().type != "cuda":
        return call
    seconds(call, 1)  # Loads its kernels.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return lambda: graph.replay()


class Layer:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.qkv = noise((shape.heads + 2 * shape.kv_heads) * shape.head_dim, shape.hidden)
        self.output = noise(shape.hidden, shape.heads * shape.head_dim)
        self.gate_up = noise(2 * shape.inner, shape.hidden)
        self.down = noise(shape.hidden, shape.inner)

    def __call__(self, state: torch.Tensor) -> torch.Tensor:
        shape = self.shape
        heads = functional.linear(functional.rms_norm(state, [shape.hidden]), self.qkv)
        heads = heads.view(1, len(state), -1, shape.head_dim).transpose(1, 2)
        queries, keys, values = heads.split([shape.heads, shape.kv_heads, shape.kv_heads], dim=1)
        attended = functional.scaled_dot_product_attention(
            queries, keys, values, is_causal=True, enable_gqa=True
        )
        state = state + functional.linear(attended.transpose(1, 2).reshape(len(state), -1), self.output)
        gate, up = functional.linear(functional.rms_norm(state, [shape.hidden]), self.gate_up).chunk(
            2, dim=-1
        )
        return state + functional.linear(functional.silu(gate) * up, self.down)


def ceilings(size: int, calls: int) -> dict[str, float]:
    source = noise(16384, 8192)
    target = torch.empty_like(source)
    left, right = noise(size, size), noise(size, size)
    return {
        "bandwidth": 2 * source.nbytes / seconds(lambda: target.copy_(source), calls),
        "matrix_rate": 2 * size**3 / seconds(lambda: functional.linear(left, right), calls),
    }


def attention(shape: Shape, calls: int) -> dict[str, float]:
    # A group's heads stand where the tokens would, so that each key is read once.
    queries = noise(STREAMS, shape.kv_heads, shape.heads // shape.kv_heads, shape.head_dim)
    keys, values = (noise(STREAMS, shape.kv_heads, CONTEXT, shape.head_dim) for _ in range(2))
    taken = seconds(lambda: functional.scaled_dot_product_attention(queries, keys, values), calls)
    return {"attention": 2 * keys.nbytes / taken}


def steps(shape: Shape, prompt_tokens: int, calls: int) -> dict[str, float]:
    layers = [Layer(shape) for _ in range(shape.layers)]
    head = noise(shape.vocabulary, shape.hidden)

    def step(state: torch.Tensor) -> torch.Tensor:
        for layer in layers:
            state = layer(state)
        return functional.linear(state[-1], head)

    token, prompt = noise(1, shape.hidden), noise(prompt_tokens, shape.hidden)
    return {
        "decode": 1 / seconds(as_graph(lambda: step(token)), calls),
        "prefill": prompt_tokens / seconds(lambda: step(prompt), 1),
    }


def main() -> None:
    device, folder, prompt_tokens = sys.argv[1:]
    torch.set_default_device(device)
    shape = Shape.of(Path(folder))
    size, calls = (8192, 20) if device == "cuda" else (1024, 2)
    print(
        json.dumps(ceilings(size, calls) | attention(shape, calls) | steps(shape, int(prompt_tokens), calls))
    )


if __name__ == "__main__":
    main()
