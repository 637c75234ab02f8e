"""Prints the mean KL divergence from a model in f32 to the same model in bf16, both in transformers.

    transformers_divergence.py MODEL_FOLDER CHUNK_TOKENS < TOKEN_IDS

It scores the same positions as llama-perplexity: those from each chunk's middle to its second-to-last token.
"""

import sys

import torch
from transformers import AutoModelForCausalLM


def main() -> None:
    folder, chunk_tokens = sys.argv[1], int(sys.argv[2])
    chunks = torch.tensor([int(word) for word in sys.stdin.read().split()]).reshape(-1, 1, chunk_tokens)
    models = [
        AutoModelForCausalLM.from_pretrained(folder, dtype=each) for each in (torch.float32, torch.bfloat16)
    ]
    total = 0.0
    with torch.inference_mode():
        for chunk in chunks:
            exact, rounded = (
                model(chunk).logits[0, chunk_tokens // 2 : -1].double().log_softmax(-1) for model in models
            )
            total += (exact.exp() * (exact - rounded)).sum(-1).mean().item()
    print(total / len(chunks))


if __name__ == "__main__":
    main()
