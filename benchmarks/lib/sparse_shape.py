"""The minimum memory traffic and FLOPs needed to serve DeepSeek-V4, with the released weights' data types."""

import json
from collections.abc import Iterator
from pathlib import Path

BF16, FP8, MXFP4, F32 = 2, 1, 17 / 32, 4


class SparseShape:
    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_text(encoding="utf-8-sig"))
        self.vocabulary: int = self.config["vocab_size"]
        self.ratios: list[int] = self.config["compress_ratios"][: self.config["num_hidden_layers"]]

    def gemms(self, ratio: int) -> Iterator[tuple[int, float]]:
        """Yields (weight count, bytes per weight) for a token's GEMMs in a layer with this compress ratio."""
        config = self.config
        hidden, row, low_query = config["hidden_size"], config["head_dim"], config["q_lora_rank"]
        queries, streams = config["num_attention_heads"] * row, config["hc_mult"]
        expert = 3 * hidden * config["moe_intermediate_size"]
        yield hidden * (low_query + row) + low_query * queries, FP8
        yield config["o_lora_rank"] * (queries + config["o_groups"] * hidden), FP8
        yield expert * config["n_shared_experts"], FP8
        yield expert * config["num_experts_per_tok"], MXFP4
        yield hidden * config["n_routed_experts"], BF16
        yield 2 * streams * (streams + 2) * streams * hidden, F32
        if ratio == 128:
            yield 2 * hidden * row, BF16
        if ratio == 4:
            yield hidden * (4 * (row + config["index_head_dim"]) + config["index_n_heads"]), BF16
            yield low_query * config["index_n_heads"] * config["index_head_dim"], FP8

    def attention(self, ratio: int, seen: int) -> int:
        """Returns one token's multiply-adds in attention and the indexer, at a context of `seen` tokens."""
        config = self.config
        blocks = seen // ratio if ratio else 0
        chooses = ratio == 4 and blocks > config["index_topk"]
        rows = min(seen, config["sliding_window"]) + (config["index_topk"] if chooses else blocks)
        scoring = blocks * config["index_n_heads"] * config["index_head_dim"] if chooses else 0
        return int(2 * rows * config["num_attention_heads"] * config["head_dim"] + scoring)

    def decode_bytes(self) -> float:
        """Returns the bytes of weights that decoding one token reads."""
        layers = sum(count * size for ratio in self.ratios for count, size in self.gemms(ratio))
        return float(layers + BF16 * self.vocabulary * self.config["hidden_size"])

    def prefill_flops(self, tokens: int) -> float:
        """Returns the FLOPs per token for a prompt of `tokens` tokens."""
        weights = sum(count for ratio in self.ratios for count, _ in self.gemms(ratio))
        attention = sum(self.attention(ratio, seen + 1) for ratio in self.ratios for seen in range(tokens))
        return 2 * (weights + attention / tokens)
