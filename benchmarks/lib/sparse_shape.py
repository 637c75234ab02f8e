"""The least work that serving DeepSeek-V4 takes, with its weights in the release's types."""

import json
from collections.abc import Iterator
from pathlib import Path

BF16, FP8, MXFP4, F32 = 2, 1, 17 / 32, 4


class SparseShape:
    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_text(encoding="utf-8-sig"))
        self.vocabulary: int = self.config["vocab_size"]
        self.ratios: list[int] = self.config["compress_ratios"][: self.config["num_hidden_layers"]]

    def products(self, ratio: int) -> Iterator[tuple[int, float]]:
        """The weights that one token meets in such a layer, each count with its bytes apiece."""
        config = self.config
        hidden, row, low_query = config["hidden_size"], config["head_dim"], config["q_lora_rank"]
        queries, strands = config["num_attention_heads"] * row, config["hc_mult"]
        expert = 3 * hidden * config["moe_intermediate_size"]
        yield hidden * (low_query + row) + low_query * queries, FP8
        yield config["o_lora_rank"] * (queries + config["o_groups"] * hidden), FP8
        yield expert * config["n_shared_experts"], FP8
        yield expert * config["num_experts_per_tok"], MXFP4
        yield hidden * config["n_routed_experts"], BF16
        yield 2 * strands * (strands + 2) * strands * hidden, F32
        if ratio == 128:
            yield 2 * hidden * row, BF16
        if ratio == 4:
            yield hidden * (4 * (row + config["index_head_dim"]) + config["index_n_heads"]), BF16
            yield low_query * config["index_n_heads"] * config["index_head_dim"], FP8

    def attention(self, ratio: int, seen: int) -> int:
        """The multiply-adds of the token that makes `seen` in all."""
        config = self.config
        blocks = seen // ratio if ratio else 0
        chooses = ratio == 4 and blocks > config["index_topk"]
        rows = min(seen, config["sliding_window"]) + (config["index_topk"] if chooses else blocks)
        scoring = blocks * config["index_n_heads"] * config["index_head_dim"] if chooses else 0
        return int(2 * rows * config["num_attention_heads"] * config["head_dim"] + scoring)

    def decode_bytes(self) -> float:
        """The weights that one token reads."""
        layers = sum(count * size for ratio in self.ratios for count, size in self.products(ratio))
        return float(layers + BF16 * self.vocabulary * self.config["hidden_size"])

    def prefill_flops(self, tokens: int) -> float:
        """For each token of such a prompt."""
        weights = sum(count for ratio in self.ratios for count, _ in self.products(ratio))
        attention = sum(self.attention(ratio, seen + 1) for ratio in self.ratios for seen in range(tokens))
        return 2 * (weights + attention / tokens)
