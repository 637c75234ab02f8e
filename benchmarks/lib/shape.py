"""A dense decoder's dimensions, and the minimum memory traffic and FLOPs needed to serve it."""

import json
from dataclasses import dataclass
from pathlib import Path

ELEMENT_BYTES = 2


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

    def decode_bytes(self) -> int:
        """Returns the bytes of weights that one decode step reads."""
        layer = self.weights_before_attention + self.weights_after_attention
        return ELEMENT_BYTES * (self.layers * layer + self.vocabulary * self.hidden)

    def kv_bytes(self, context: int) -> int:
        return ELEMENT_BYTES * 2 * self.layers * self.kv_heads * self.head_dim * context

    def decode_flops(self, context: int) -> int:
        attention = 2 * self.layers * self.heads * self.head_dim * context
        return 2 * (self.decode_bytes() // ELEMENT_BYTES + attention)

    def prefill_flops(self, tokens: int) -> int:
        """Returns the FLOPs per token for a prompt of `tokens` tokens.

        The last layer's output projection and MLP are left out, because only the last token needs them.
        """
        weights = (
            self.layers * self.weights_before_attention + (self.layers - 1) * self.weights_after_attention
        )
        return 2 * (weights + self.layers * self.heads * self.head_dim * tokens)
