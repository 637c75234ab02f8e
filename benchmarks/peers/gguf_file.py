"""Writes a Llama checkpoint as GGUF version 3, so that llama.cpp runs the same weights."""

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray

Floats = NDArray[np.float32]

ALIGNMENT = 32
TENSOR_TYPES = {"f32": 0, "f16": 1, "q8_0": 8, "bf16": 30}
UINT32, INT32, FLOAT32, BOOL, STRING, ARRAY = 4, 5, 6, 7, 8, 9
NORMAL_TOKEN, CONTROL_TOKEN = 1, 3

Setting = str | int | float | list[str] | list[int]

MODULES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}


def gguf_name(name: str) -> str:
    module, kind = name.rsplit(".", 1)
    if not module.startswith("model.layers."):
        return f"{MODULES[module]}.{kind}"
    _, _, layer, module = module.split(".", 3)
    return f"blk.{layer}.{MODULES[module]}.{kind}"


def read_tensors(folder: Path) -> Iterator[tuple[str, Floats]]:
    for file in sorted(folder.glob("model*.safetensors")):
        tensors = safetensors.deserialize(file.read_bytes())  # type: ignore[no-untyped-call]
        for name, tensor in sorted(tensors):
            if tensor["dtype"] == "BF16":
                values = (np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4")
            else:
                values = np.frombuffer(tensor["data"], {"F16": "<f2", "F32": "<f4"}[tensor["dtype"]])
            yield gguf_name(name), values.astype(np.float32).reshape(tensor["shape"])


def pair_channels(weight: Floats, head_dim: int) -> Floats:
    """Puts channel i + head_dim / 2 right after channel i, since llama.cpp rotates neighbours."""
    order = [
        head + half + channel
        for head in range(0, len(weight), head_dim)
        for channel in range(head_dim // 2)
        for half in (0, head_dim // 2)
    ]
    return weight[order]


def encode_q8_0(values: Floats) -> bytes:
    """Each 32 values become an f16 scale and 32 signed bytes."""
    blocks = values.reshape(-1, 32)
    scales = np.abs(blocks).max(axis=1, keepdims=True) / 127
    codes = np.rint(blocks / np.where(scales > 0, scales, 1)).astype(np.int8)
    return np.hstack([scales.astype("<f2").view(np.int8), codes]).tobytes()


def encode_values(values: Floats, dtype: str) -> bytes:
    if dtype == "q8_0":
        return encode_q8_0(values)
    if dtype != "bf16":
        return values.astype({"f16": "<f2", "f32": "<f4"}[dtype]).tobytes()
    bits = values.view("<u4")
    rounded: NDArray[np.uint32] = bits + 0x7FFF + (bits >> 16 & 1)
    return (rounded >> 16).astype("<u2").tobytes()


def encode_string(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def encode_list(items: list[str] | list[int]) -> bytes:
    kind = STRING if isinstance(items[0], str) else INT32
    encoded = (encode_string(item) if isinstance(item, str) else struct.pack("<i", item) for item in items)
    return struct.pack("<IIQ", ARRAY, kind, len(items)) + b"".join(encoded)


def encode_setting(value: Setting) -> bytes:
    if isinstance(value, list):
        return encode_list(value)
    if isinstance(value, str):
        return struct.pack("<I", STRING) + encode_string(value)
    if isinstance(value, bool):
        return struct.pack("<I?", BOOL, value)
    if isinstance(value, int):
        return struct.pack("<II", UINT32, value)
    return struct.pack("<If", FLOAT32, value)


def align(data: bytearray) -> None:
    data += bytes(-len(data) % ALIGNMENT)


def settings_of(config: dict[str, Any], head_dim: int) -> dict[str, Setting]:
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if config["model_type"] != "llama" or rope.get("rope_type", rope.get("type", "default")) != "default":
        raise RuntimeError("only Llama checkpoints without rope scaling can be converted to GGUF")
    return {
        "general.architecture": "llama",
        "llama.vocab_size": config["vocab_size"],
        "llama.context_length": config["max_position_embeddings"],
        "llama.block_count": config["num_hidden_layers"],
        "llama.embedding_length": config["hidden_size"],
        "llama.feed_forward_length": config["intermediate_size"],
        "llama.attention.head_count": config["num_attention_heads"],
        "llama.attention.head_count_kv": config["num_key_value_heads"],
        "llama.attention.key_length": head_dim,
        "llama.attention.value_length": head_dim,
        "llama.attention.layer_norm_rms_epsilon": float(config["rms_norm_eps"]),
        "llama.rope.freq_base": float(rope.get("rope_theta") or config["rope_theta"]),
    }


def tokenizer_of(folder: Path, config: dict[str, Any]) -> dict[str, Setting]:
    """Text is split as SmolLM2 splits it, whatever the model. Both engines are always given the same ids."""
    tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8-sig"))
    added = {token["id"]: token["content"] for token in tokenizer["added_tokens"]}
    texts = {index: text for text, index in tokenizer["model"]["vocab"].items()} | added
    ids = range(config["vocab_size"])
    merges = tokenizer["model"]["merges"]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": [texts.get(index, f"<unused {index}>") for index in ids],
        "tokenizer.ggml.token_type": [CONTROL_TOKEN if index in added else NORMAL_TOKEN for index in ids],
        "tokenizer.ggml.merges": [merge if isinstance(merge, str) else " ".join(merge) for merge in merges],
        "tokenizer.ggml.add_bos_token": False,
    }


def write_gguf(folder: Path, target: Path, dtype: str) -> None:
    """Matrices are written as `dtype`, f16, bf16 or q8_0, and vectors as f32."""
    config = json.loads((folder / "config.json").read_text(encoding="utf-8-sig"))
    head_dim = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    named = settings_of(config, head_dim) | tokenizer_of(folder, config)
    settings = [encode_string(key) + encode_setting(value) for key, value in named.items()]

    entries = []
    data = bytearray()
    for name, values in read_tensors(folder):
        if ".attn_q." in name or ".attn_k." in name:
            values = pair_channels(values, head_dim)
        stored_as = dtype if values.ndim == 2 else "f32"
        shape = struct.pack(f"<I{values.ndim}Q", values.ndim, *reversed(values.shape))
        entries.append(encode_string(name) + shape + struct.pack("<IQ", TENSOR_TYPES[stored_as], len(data)))
        data += encode_values(values, stored_as)
        align(data)

    header = bytearray(b"GGUF" + struct.pack("<IQQ", 3, len(entries), len(settings)))
    header += b"".join(settings + entries)
    align(header)
    target.write_bytes(header + data)
