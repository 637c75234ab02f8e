"""Writes Llama checkpoints with random weights, whose output depends on every byte of their KV."""

import json
import shutil

import numpy
from paths import FIXTURES
from safetensors.numpy import save_file

FIXTURE = FIXTURES / "llama"
VOCABULARY = 512
HEAD_DIM = 16


def write_model(folder, heads=9, kv_heads=3, layers=2, hidden=64, inner=96, seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("tokenizer.json", "tokenizer_config.json", "generation_config.json"):
        shutil.copy(FIXTURE / name, folder)
    config = json.loads((FIXTURE / "config.json").read_text()) | {
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "intermediate_size": inner,
        "max_position_embeddings": 32768,
    }
    (folder / "config.json").write_text(json.dumps(config))

    matrices = {"model.embed_tokens": (VOCABULARY, hidden)}
    norms = ["model.norm"]
    for layer in (f"model.layers.{index}" for index in range(layers)):
        norms += [f"{layer}.input_layernorm", f"{layer}.post_attention_layernorm"]
        matrices |= {
            f"{layer}.self_attn.q_proj": (heads * HEAD_DIM, hidden),
            f"{layer}.self_attn.k_proj": (kv_heads * HEAD_DIM, hidden),
            f"{layer}.self_attn.v_proj": (kv_heads * HEAD_DIM, hidden),
            f"{layer}.self_attn.o_proj": (hidden, heads * HEAD_DIM),
            f"{layer}.mlp.gate_proj": (inner, hidden),
            f"{layer}.mlp.up_proj": (inner, hidden),
            f"{layer}.mlp.down_proj": (hidden, inner),
        }
    random = numpy.random.default_rng(seed)
    tensors = {name: random.normal(0, shape[1] ** -0.5, shape) for name, shape in matrices.items()}
    tensors |= {name: numpy.ones(hidden) for name in norms}
    weights = {f"{name}.weight": tensor.astype(numpy.float32) for name, tensor in tensors.items()}
    save_file(weights, folder / "model.safetensors")
    return folder
