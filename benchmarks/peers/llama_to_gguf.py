"""Converts a Hugging Face Llama checkpoint to GGUF, so that llama.cpp runs the same weights as baton."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType, GGUFWriter, TokenType
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def read_tensors(folder: Path) -> Iterator[tuple[str, Floats]]:
    """Yields each tensor's Hugging Face name and its values in f32."""
    for file in sorted(folder.glob("model*.safetensors")):
        for name, tensor in SafetensorsLocal(file).tensors.items():
            # Safetensors and GGML use the same names for F32, F16 and BF16.
            values = gguf.dequantize(tensor.mmap_bytes(), GGMLQuantizationType[tensor.dtype])
            yield name, values.reshape(tensor.shape)


def interleave_rope_pairs(weight: Floats, head_dim: int) -> Floats:
    """Reorders the rows of a query or key projection for llama.cpp's RoPE.

    Hugging Face pairs channel i of a head with channel i + head_dim / 2. llama.cpp pairs adjacent channels.
    """
    return weight.reshape(-1, 2, head_dim // 2, *weight.shape[1:]).swapaxes(1, 2).reshape(weight.shape)


def add_hyperparameters(writer: GGUFWriter, config: dict[str, Any], head_dim: int) -> None:
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if config["model_type"] != "llama" or rope.get("rope_type", rope.get("type", "default")) != "default":
        raise RuntimeError("only Llama checkpoints without rope scaling can be converted to GGUF")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(head_dim)
    writer.add_value_length(head_dim)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(rope.get("rope_theta") or config["rope_theta"])


def add_tokenizer(writer: GGUFWriter, folder: Path, vocab_size: int) -> None:
    """Names SmolLM2's pre-tokenizer for every model, which is safe because both engines get the same ids.

    gguf.BpeVocab does not fit: it marks SmolLM2's control tokens as normal and does not pad to `vocab_size`.
    """
    tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8-sig"))
    added = {token["id"]: token["content"] for token in tokenizer["added_tokens"]}
    texts = {index: text for text, index in tokenizer["model"]["vocab"].items()} | added
    ids = range(vocab_size)
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([texts.get(index, f"<unused {index}>") for index in ids])
    writer.add_token_types([TokenType.CONTROL if index in added else TokenType.NORMAL for index in ids])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_add_bos_token(False)


def write_gguf(folder: Path, target: Path, dtype: str) -> None:
    """Stores matrices as `dtype` (f32, f16, bf16, q8_0 or q4_0) and vectors as f32."""
    # llama-quantize keeps more bits in a Q4_0 file's head: Q8_0, or Q6_K if the rows' length allows it.
    head_dtype = "q8_0" if dtype == "q4_0" else dtype
    config = json.loads((folder / "config.json").read_text(encoding="utf-8-sig"))
    head_dim = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    writer = GGUFWriter(target, "llama")
    add_hyperparameters(writer, config, head_dim)
    add_tokenizer(writer, folder, config["vocab_size"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in read_tensors(folder):
        gguf_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if gguf_name is None:
            raise RuntimeError(f"GGUF has no name for the tensor {name}")
        if ".attn_q." in gguf_name or ".attn_k." in gguf_name:
            values = interleave_rope_pairs(values, head_dim)
        matrix_type = dtype if gguf_name.startswith("blk.") else head_dtype
        stored_as = GGMLQuantizationType[matrix_type.upper() if values.ndim == 2 else "F32"]
        writer.add_tensor(gguf_name, gguf.quantize(values, stored_as), raw_dtype=stored_as)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
