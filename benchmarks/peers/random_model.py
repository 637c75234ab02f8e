"""Writes a Llama checkpoint of 0.52 billion random bf16 weights, with layer sizes unlike SmolLM2's."""

import json
import math
import shutil
import struct
from pathlib import Path

import numpy as np
from gguf import GGMLQuantizationType, quantize
from lib.shape import Shape

SIZES = {
    "hidden_size": 1280,
    "intermediate_size": 4352,
    "num_hidden_layers": 22,
    "num_attention_heads": 10,
    "num_key_value_heads": 2,
    "head_dim": 128,
    "tie_word_embeddings": True,
}


def tensor_shapes(shape: Shape) -> dict[str, tuple[int, ...]]:
    hidden, queries, keys = shape.hidden, shape.heads * shape.head_dim, shape.kv_heads * shape.head_dim
    modules: dict[str, tuple[int, ...]] = {"embed_tokens": (shape.vocabulary, hidden), "norm": (hidden,)}
    for layer in (f"layers.{index}" for index in range(shape.layers)):
        modules |= {
            f"{layer}.input_layernorm": (hidden,),
            f"{layer}.post_attention_layernorm": (hidden,),
            f"{layer}.self_attn.q_proj": (queries, hidden),
            f"{layer}.self_attn.k_proj": (keys, hidden),
            f"{layer}.self_attn.v_proj": (keys, hidden),
            f"{layer}.self_attn.o_proj": (hidden, queries),
            f"{layer}.mlp.gate_proj": (shape.inner, hidden),
            f"{layer}.mlp.up_proj": (shape.inner, hidden),
            f"{layer}.mlp.down_proj": (hidden, shape.inner),
        }
    return {f"model.{name}.weight": sizes for name, sizes in modules.items()}


def write_weights(file: Path, shapes: dict[str, tuple[int, ...]]) -> None:
    """Writes the safetensors format directly, because numpy has no bf16 type."""
    header = {}
    end = 0
    for name, sizes in shapes.items():
        start, end = end, end + 2 * math.prod(sizes)
        header[name] = {"dtype": "BF16", "shape": sizes, "data_offsets": [start, end]}
    encoded = json.dumps(header).encode()
    random = np.random.default_rng(0)
    with file.open("wb") as output:
        output.write(struct.pack("<Q", len(encoded)) + encoded)
        for sizes in shapes.values():
            noise = (random.random(sizes, np.float32) - np.float32(0.5)) / np.float32(16)
            values = noise if len(sizes) == 2 else noise + np.float32(1)
            output.write(quantize(values, GGMLQuantizationType.BF16).tobytes())


def write_random_model(like: Path, folder: Path) -> Path:
    """Writes the model into `folder`. The tokenizer and the rest of the config come from the model `like`."""
    folder.mkdir()
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(like / name, folder)
    config = json.loads((like / "config.json").read_text(encoding="utf-8-sig")) | SIZES
    (folder / "config.json").write_text(json.dumps(config))
    write_weights(folder / "model.safetensors", tensor_shapes(Shape.of(folder)))
    return folder
