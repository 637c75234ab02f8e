"""A prefill group and a decode group on the dummy device, which is as fast as two groups of GPUs."""

import json
import shutil
from contextlib import AbstractContextManager
from pathlib import Path

from huggingface_hub import snapshot_download

from lib.baton_up import Cluster, baton_up

CONTEXT_TOKENS = 528 * 1024
CHUNK_TOKENS = 4096
STEP_SECONDS = 0.025
# With these, prompts of 100K to 512K tokens are prefilled at 30,000 tokens a second on average.
TOKEN_RATE = 66_000
DOUBLING_POSITION = 190_000
MAX_RUNNING_REQUESTS = 256

GROUP_KEYS = f"""
device = "dummy"
dummy_step_time = "{1000 * STEP_SECONDS:.0f}ms"
dummy_token_rate = {TOKEN_RATE}
dummy_doubling_position = {DOUBLING_POSITION}
chunk_tokens = {CHUNK_TOKENS}
max_running_requests = {MAX_RUNNING_REQUESTS}
kv_tokens = {4 * CONTEXT_TOKENS}
"""
GROUPS = "".join(f'[[group]]\nrole = "{role}"{GROUP_KEYS}' for role in ("prefill", "decode"))


def prefill_seconds(tokens: int) -> float:
    """Returns the time that the prefill group takes for a prompt of this length, in full steps."""
    return tokens * (STEP_SECONDS / CHUNK_TOKENS + (1 + tokens / 2 / DOUBLING_POSITION) / TOKEN_RATE)


def make_model(tokenizer_of: str, folder: Path) -> Path:
    """Writes a model with a real tokenizer and a long context. Its one layer is tiny, and so is its KV."""
    names = ["config.json", "tokenizer.json", "tokenizer_config.json"]
    source = Path(tokenizer_of)
    if not source.is_dir():
        source = Path(snapshot_download(tokenizer_of, allow_patterns=names))
    folder.mkdir(parents=True, exist_ok=True)
    for name in names[1:]:
        shutil.copyfile(source / name, folder / name)
    shape = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "dtype": "bfloat16",
        "hidden_size": 64,
        "intermediate_size": 64,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "num_hidden_layers": 1,
        "max_position_embeddings": CONTEXT_TOKENS,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True,
        "vocab_size": json.loads((source / "config.json").read_text(encoding="utf-8-sig"))["vocab_size"],
    }
    (folder / "config.json").write_text(json.dumps(shape), encoding="utf-8")
    return folder


def stand_in(model: Path, log: Path, admission: str = "") -> AbstractContextManager[Cluster]:
    """`admission` is the config's [admission] table, if it has one."""
    return baton_up(str(model), admission + GROUPS, log, 'load_format = "dummy"')
