"""Tiny checkpoints that have a draft head, for the tests of whole clusters."""

import json
import math
import shutil
import struct
from array import array
from pathlib import Path

from paths import FIXTURES

Tensors = dict[str, tuple[list[int], array]]  # Each tensor's shape and its f32 values.


def with_random_head(name: str, folder: Path) -> Path:
    """Makes `folder` a checkpoint with a head of tests/fixtures/draft_heads, which is seldom right."""
    head = FIXTURES / "draft_heads" / name
    description = json.loads((head / "head.json").read_text())
    copy_fixture(description["checkpoint"], description["config"], folder)
    shutil.copy(head / "head.safetensors", folder)
    (folder / "model.safetensors").rename(folder / "base.safetensors")
    shards = {"base": "base.safetensors", "head": "head.safetensors"}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    return folder


def with_accurate_head(folder: Path) -> Path:
    """Makes `folder` a DeepSeek-V3 of one layer, whose MTP head is mostly right.

    The head is a copy of that layer, and its projection passes on only the token's embedding. So it computes
    what the model would, if the prompt lacked its first token.
    """
    copy_fixture("deepseek_v3", {"num_hidden_layers": 1, "first_k_dense_replace": 0}, folder)
    base = read_f32_tensors(folder / "model.safetensors")
    tensors = {name: tensor for name, tensor in base.items() if ".layers." not in name}
    for layer in ("layers.0.", "layers.1."):
        tensors |= {name.replace("layers.2.", layer): base[name] for name in base if "layers.2." in name}

    (_, hidden), embeddings = tensors["model.embed_tokens.weight"]
    for start in range(0, len(embeddings), hidden):  # So that the head's norm leaves them as they are.
        row = embeddings[start : start + hidden]
        scale = math.sqrt(hidden) / math.hypot(*row)
        embeddings[start : start + hidden] = array("f", [scale * value for value in row])
    ones = ([hidden], array("f", [1] * hidden))
    projection = array("f", [row == column for row in range(hidden) for column in range(2 * hidden)])
    tensors["model.layers.1.enorm.weight"] = tensors["model.layers.1.hnorm.weight"] = ones
    tensors["model.layers.1.eh_proj.weight"] = ([hidden, 2 * hidden], projection)
    # Large logits make the model and the head about as sure of a token as a trained model is.
    final_norm = ([hidden], array("f", [16 * gain for gain in base["model.norm.weight"][1]]))
    tensors["model.norm.weight"] = tensors["model.layers.1.shared_head.norm.weight"] = final_norm
    write_f32_tensors(folder / "model.safetensors", tensors)
    return folder


def copy_fixture(name: str, keys: dict[str, object], folder: Path) -> None:
    shutil.copytree(FIXTURES / name, folder, ignore=shutil.ignore_patterns("golden.*"), dirs_exist_ok=True)
    config = json.loads((folder / "config.json").read_text())
    for key, value in keys.items():
        config[key] = config[key] | value if isinstance(value, dict) else value
    (folder / "config.json").write_text(json.dumps(config))


def read_f32_tensors(file: Path) -> Tensors:
    whole = file.read_bytes()
    data_start = 8 + struct.unpack_from("<Q", whole)[0]
    header, data = json.loads(whole[8:data_start]), whole[data_start:]
    header.pop("__metadata__", None)
    return {
        name: (entry["shape"], array("f", data[slice(*entry["data_offsets"])]))
        for name, entry in header.items()
    }


def write_f32_tensors(file: Path, tensors: Tensors) -> None:
    header, data = {}, bytearray()
    for name, (shape, values) in tensors.items():
        start = len(data)
        data += values.tobytes()
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    file.write_bytes(struct.pack("<Q", len(text)) + text + data)
