"""The incident at its real size, on the dummy device: a flood of very long prompts, among short chats."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from lib.burst_figures import count
from lib.load import LIMITS_OFF, Try, bench, read_tries
from lib.stand_in import MAX_RUNNING_REQUESTS, STEP_SECONDS, make_model, prefill_seconds, stand_in
from lib.table import print_table
from lib.usage import peak_resident_bytes

CLIENT_FLAGS = ("--chat", "--patience", "30", "--retries", "2", "--ignore-retry-after")
RUNS = {"Limits off": LIMITS_OFF, "Limits on (the default)": ""}
CALM_SECONDS = 10  # Before and after the flood, with only the chats.
QUICK_REFUSAL = 1.0
VERY_LONG = 400_000


@dataclass(frozen=True)
class Traffic:
    prompt_tokens: range
    output_tokens: range
    share_of_capacity: float

    def rate(self) -> float:
        """Returns the requests a second. Capacity is the lesser of what prefill and decode could serve."""
        prefill = 1 / statistics.fmean(map(prefill_seconds, self.prompt_tokens))
        decode = MAX_RUNNING_REQUESTS / (STEP_SECONDS * statistics.fmean(self.output_tokens))
        return self.share_of_capacity * min(prefill, decode)

    def arrivals(self, start: float, end: float, random: Random) -> list[dict[str, int]]:
        """Returns Poisson arrivals, as the rows of a Mooncake trace."""
        rate, rows = self.rate(), []
        while (start := start + random.expovariate(rate)) < end:
            rows.append(
                {
                    "timestamp": round(1000 * start),
                    "input_length": random.choice(self.prompt_tokens),
                    "output_length": random.choice(self.output_tokens),
                }
            )
        return rows


LONG = Traffic(range(100_000, 512 * 1024 + 1), range(100, 301), share_of_capacity=10)
CHATS = Traffic(range(100, 1101), range(100, 301), share_of_capacity=0.1)


def write_trace(file: Path, seconds: float, seed: int) -> None:
    random = Random(seed)
    rows = CHATS.arrivals(0, seconds + 2 * CALM_SECONDS, random)
    rows += LONG.arrivals(CALM_SECONDS, CALM_SECONDS + seconds, random)
    file.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def share_answered(tries: Sequence[Try]) -> str:
    quick = sum(each.outcome == "refused" and each.ended - each.planned < QUICK_REFUSAL for each in tries)
    return f"{(count(tries, 'completed') + quick) / len(tries):.1%} of {len(tries)}"


def client_figures(tries: Sequence[Try]) -> dict[str, str]:
    long = [each for each in tries if each.prompt_tokens in LONG.prompt_tokens]
    chats = [each for each in tries if each.prompt_tokens in CHATS.prompt_tokens]
    served = [each.prompt_tokens for each in long if each.outcome == "completed"]
    refusals = [each.ended - each.planned for each in tries if each.outcome == "refused"]
    first_tokens = [each.first_token - each.planned for each in chats if each.first_token is not None]
    return {
        "Tries served whole, or refused within 1 s": share_answered(tries),
        "The same, of the long prompts alone": share_answered(long),
        "Slowest refusal": f"{max(refusals):.2f} s" if refusals else "none",
        "Tries whose client gave up": str(count(tries, "gave_up")),
        "Long prompts served, and those over 400K": f"{len(served)}, {sum(n > VERY_LONG for n in served)}",
        "Chats served": f"{count(chats, 'completed') / len(chats):.1%} of {len(chats)}",
        "Their p99 TTFT": f"{statistics.quantiles(first_tokens, n=100)[-1]:.2f} s",
    }


def replay(model: Path, title: str, trace: Path, result: Path) -> dict[str, str]:
    with stand_in(model, result.with_suffix(".log"), RUNS[title]) as cluster:
        bench(cluster, result, title, CLIENT_FLAGS, lengths=["--trace", str(trace)])
        spent = cluster.total("baton_prefill_seconds_total")
        abandoned = cluster.total("baton_abandoned_prefill_seconds_total")
        peak = peak_resident_bytes(cluster.pid("front"))
    gaps = json.loads(result.read_text(encoding="utf-8"))["summary"]["inter_token"]
    return client_figures(read_tries(result, cluster.log)) | {
        "p99 gap between tokens": f"{1000 * gaps['p99']:.0f} ms",
        "Device time on prompts": f"{spent:.0f} s",
        "Of that, for requests that completed": f"{1 - abandoned / spent:.1%}",
        "The front's peak memory": f"{peak / 1e6:.0f} MB",
    }


def run(tokenizer_of: str, folder: Path, seconds: float, seed: int, titles: Sequence[str]) -> None:
    model = make_model(tokenizer_of, folder / "model")
    trace = folder / "real-size.jsonl"
    write_trace(trace, seconds, seed)
    names = dict(zip(RUNS, ["real-size-limits-off.json", "real-size-limits-on.json"], strict=True))
    columns = {title: replay(model, title, trace, folder / names[title]) for title in titles}
    print(f"\nOffered: {LONG.rate():.2f} long prompts/s for {seconds:g} s, and {CHATS.rate():.1f} chats/s")
    print_table("At the real size", columns)
