"""Groups and models that an emulated GPU can warm up quickly."""

import json

from tiny_model import FIXTURE

ON_GPU = {"device": "cuda", "kv_tokens": 1024, "max_running_requests": 6, "chunk_tokens": 64}
DUMMY = {"load_format": "dummy"}


def narrow_model(folder):
    """For random weights in bf16, with heads that tensor cores take."""
    config = json.loads((FIXTURE / "config.json").read_text()) | {"head_dim": 64, "dtype": "bfloat16"}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").symlink_to(FIXTURE / "tokenizer.json")
    return folder
