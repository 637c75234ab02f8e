"""Asks each model plain questions under each way to sample, as a new user of `baton chat` would.

An answer is right if it names the fact and ends by itself. Nothing checks the rest of what it says.
"""

import argparse
import json
import re
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from lib.baton_up import HOST, MODEL_NAME, baton_up
from lib.table import print_table

MODELS = [f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B")]
SAMPLINGS: dict[str, dict[str, float]] = {
    "Temperature 1": {"temperature": 1},
    "Temperature 0.7, top_p 0.9": {"temperature": 0.7, "top_p": 0.9},
    "Temperature 0.2, top_p 0.9": {"temperature": 0.2, "top_p": 0.9},
    "Greedy": {"temperature": 0},
}
MOST_TOKENS = 256  # A longer answer to any of these questions rambles.

# Each with what a right answer must contain. The questions and the patterns are model-labelled.
QUESTIONS = {
    "Why is the sky blue?": r"rayleigh|(shorter|blue)[^.]*scatter|scatter[^.]*(shorter|blue light)",
    "Why does the Earth have seasons?": r"tilt",
    "Why does ice float on water?": r"ice[^.]*(less dense|lower density)",
    "What causes the tides?": r"gravit[^.]*moon|moon[^.]*gravit",
    "Why are leaves green?": r"chlorophyll",
    "Why do we see lightning before we hear thunder?": r"light (travels|moves|is) (\w+ )?faster",
    "What is the capital of Australia?": r"canberra",
    "What is the capital of Canada?": r"ottawa",
    "Which river flows through Budapest?": r"danube",
    "On which continent is Suriname?": r"south america",
    "Who wrote Pride and Prejudice?": r"austen",
    "Who composed The Four Seasons?": r"vivaldi",
    "In which year did the Berlin Wall fall?": r"1989",
    "Who was the second person to walk on the Moon?": r"aldrin",
    "Which element has the symbol W?": r"tungsten",
    "Which gas makes up most of the Earth's air?": r"nitrogen",
    "Which planet is the hottest?": r"venus",
    "Which organ makes insulin?": r"pancreas",
    "How many legs does a spider have?": r"\b(8|eight)\b",
    "What is 17 times 6?": r"\b102\b",
    "How many minutes are in three and a half hours?": r"\b210\b",
    "Which port does HTTPS use by default?": r"\b443\b",
    "What is the time complexity of binary search?": r"O\(\\?log",
    "How do you say 'thank you' in German?": r"\bdank",
}


@dataclass(frozen=True)
class Answer:
    is_right: bool
    has_ended: bool
    tokens: int


def ask(port: int, question: str, fields: dict[str, float]) -> Answer:
    body = {"model": MODEL_NAME, "messages": [{"role": "user", "content": question}], **fields}
    request = urllib.request.Request(
        f"http://{HOST}:{port}/v1/chat/completions",
        json.dumps({"max_tokens": MOST_TOKENS, **body}).encode(),
        {"Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request) as response:
        reply = json.load(response)
    (choice,) = reply["choices"]
    has_ended = choice["finish_reason"] == "stop"
    has_fact = re.search(QUESTIONS[question], choice["message"]["content"], re.IGNORECASE)
    return Answer(has_ended and bool(has_fact), has_ended, reply["usage"]["completion_tokens"])


def score(port: int, sampling: dict[str, float], seeds: int) -> str:
    repeats = seeds if sampling["temperature"] > 0 else 1
    tries = list(enumerate(repeats * list(QUESTIONS)))
    with ThreadPoolExecutor(len(tries)) as pool:
        answers = list(pool.map(lambda each: ask(port, each[1], {"seed": each[0], **sampling}), tries))
    right = sum(answer.is_right for answer in answers)
    unended = sum(not answer.has_ended for answer in answers)
    tokens = sum(answer.tokens for answer in answers) / len(answers)
    return f"{right} of {len(answers)} right, {unended} cut off, {tokens:.0f} tokens"


def tokens_per_second(port: int) -> float:
    """Of one stream, with its short prompt. The best of three."""
    rates = []
    for _ in range(3):
        start = time.monotonic()
        answer = ask(port, next(iter(QUESTIONS)), {"temperature": 0, "max_tokens": 32, "ignore_eos": True})
        rates.append(answer.tokens / (time.monotonic() - start))
    return max(rates)


def measure(model: str, quantization: str, seeds: int) -> dict[str, str]:
    tables = '[[group]]\nrole = "mixed"\n[admission]\nmax_wait = "10m"'
    with (
        tempfile.TemporaryDirectory() as folder,
        baton_up(model, tables, Path(folder) / "log", f'quantization = "{quantization}"') as cluster,
    ):
        column = {"Tokens a second": f"{tokens_per_second(cluster.port):.0f}"}
        if seeds > 0:
            column |= {name: score(cluster.port, fields, seeds) for name, fields in SAMPLINGS.items()}
        return column


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/first_answer", description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="hub names or folders")
    parser.add_argument("--quantization", default="none", choices=["none", "int8", "int4"])
    parser.add_argument("--seeds", type=int, default=3, help="answers to each question; 0 only times")
    flags = parser.parse_args()
    print_table("", {model: measure(model, flags.quantization, flags.seeds) for model in flags.models})


if __name__ == "__main__":
    main()
