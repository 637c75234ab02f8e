"""A dense decoder's dimensions, and the minimum memory traffic and FLOPs needed to serve it."""

import json
from dataclasses import dataclass
from pathlib import Path

ELEMENT_BYTES = 2
# The bytes of most weights, and of those of the LM head and the values. 32 integers share a 2-byte scale.
WEIGHT_BYTES = {"none": (2, 2), "int8": (34 / 32, 34 / 32), "int4": (18 / 32, 34 / 32)}


@dataclass(frozen=True)
class Shape:
    layers: int
    hidden: int
    inner: int
    heads: int
    kv_heads: int
    head_dim: int
    vocabulary: int

    @staticmethod
    def of(folder: Path) -> "Shape":
        config = json.loads((folder / "config.json").read_text(encoding="utf-8-sig"))
        hidden, heads = config["hidden_size"], config["num_attention_heads"]
        return Shape(
            layers=config["num_hidden_layers"],
            hidden=hidden,
            inner=config["intermediate_size"],
            heads=heads,
            kv_heads=config.get("num_key_value_heads", heads),
            head_dim=config.get("head_dim", hidden // heads),
            vocabulary=config["vocab_size"],
        )

    @property
    def weights_before_attention(self) -> int:
        return self.hidden * self.head_dim * (self.heads + 2 * self.kv_heads)

    @property
    def weights_after_attention(self) -> int:
        return self.hidden * (self.heads * self.head_dim + 3 * self.inner)

    @property
    def layer_weights(self) -> int:
        return self.layers * (self.weights_before_attention + self.weights_after_attention)

    def decode_bytes(self, quantization: str = "none") -> float:
        """Returns the bytes of weights that one decode step reads."""
        usual_bytes, finer_bytes = WEIGHT_BYTES[quantization]
        values = self.layers * self.hidden * self.kv_heads * self.head_dim
        return usual_bytes * (self.layer_weights - values) + finer_bytes * (
            values + self.vocabulary * self.hidden
        )

    def kv_bytes(self, context: int) -> int:
        return ELEMENT_BYTES * 2 * self.layers * self.kv_heads * self.head_dim * context

    def attention_flops(self, context: int) -> int:
        """Returns the FLOPs of one token's attention."""
        return 4 * self.layers * self.heads * self.head_dim * context

    def decode_gemm_flops(self) -> int:
        return 2 * (self.layer_weights + self.vocabulary * self.hidden)

    def prefill_gemm_flops(self) -> int:
        """Returns the FLOPs for each token of a prompt.

        The last layer's output projection and MLP are left out, because only the last token needs them.
        """
        return 2 * (self.layer_weights - self.weights_after_attention)
