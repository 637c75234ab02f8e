"""Times decode with and without speculation, in baton and in llama-server.

The servers take turns at the same requests. A rate is tokens a second after the first token, and each figure
is the median over the turns. A turn in which an answer loops is left out. The run fails if speculation
changes any of baton's answers.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from lib.baton_up import BUILD, DEFAULT_MODEL, baton_up
from lib.load import LIMITS_OFF
from lib.table import format_table
from lib.turns import Comparison, Turn, compare, decode_rate

from peers.llama_peer import LlamaPeer
from peers.llama_server import llama_server
from peers.side_by_side import model_folder, positive
from peers.speculation_engines import Baton, LlamaServer, Task
from peers.speculation_texts import EDITS, EXTRACTIONS, QUESTIONS

STREAMS = 64
# The turns at temperature 1 are short, so they go on from the middle of an answer. Its start is two whole
# pages and one token, which leaves a turn almost nothing to prefill once the pages are cached.
OPENING_TOKENS = 65
PEER_TURNS = 6
GROUP = '[[group]]\nrole = "mixed"\ndevice = "cpu"\nkv_tokens = 32768\n'

NGRAM = "--spec-type ngram-simple --spec-ngram-simple-size-n {} --spec-ngram-simple-size-m {}"
SHORT_NGRAM = NGRAM.format(3, 4)
MEDIUM_NGRAM = NGRAM.format(3, 12)
LONG_NGRAM = NGRAM.format(6, 32)
PEER_DEFAULT = "--spec-default"
DRAFT = "--spec-type draft-simple --spec-draft-n-max {} --spec-draft-p-min {}"


@dataclass(frozen=True)
class Row:
    title: str
    target: float
    turns: int
    peer_settings: Sequence[str]  # Empty for a row that llama-server cannot run.
    must_end: bool = False  # Whether an answer that reaches its limit on tokens has gone wrong.


ROWS = {
    "edit": Row(
        "Edit of code in the prompt", 2.5, len(EDITS), [MEDIUM_NGRAM, LONG_NGRAM, PEER_DEFAULT], True
    ),
    "prediction": Row("Chat with a right `prediction`", 3, 4, []),
    "json": Row(
        "JSON under a schema", 1.5, len(EXTRACTIONS), [SHORT_NGRAM, MEDIUM_NGRAM, DRAFT.format(4, 0.6)], True
    ),
    "draft": Row(
        "Greedy chat with a draft model",
        1.15,
        6,
        [DRAFT.format(2, 0), DRAFT.format(3, 0), DRAFT.format(6, 0.6)],
    ),
    "sampled": Row("Chat at temperature 1", 0.97, 60, [SHORT_NGRAM, PEER_DEFAULT, DRAFT.format(3, 0.6)]),
    "streams": Row(f"Chat at temperature 1, {STREAMS} streams", 0.97, 60, [SHORT_NGRAM, PEER_DEFAULT]),
}


class Workload:
    def __init__(self, plain: Baton) -> None:
        self.plain = plain

    @cached_property
    def openings(self) -> list[list[int]]:
        prompts = [self.plain.chat_prompt(QUESTIONS[index % len(QUESTIONS)]) for index in range(STREAMS)]
        return self.plain.continued(prompts, OPENING_TOKENS)

    def tasks(self, part: str, turn: int) -> list[Task]:
        if part == "edit":
            return [Task(self.plain.chat_prompt(EDITS[turn]), 384)]
        if part == "json":
            question, schema = EXTRACTIONS[turn]
            return [Task(self.plain.chat_prompt(question), 384, schema=schema)]
        if part == "sampled":
            return [Task(self.openings[turn % STREAMS], 24, temperature=1, seed=turn)]
        if part == "streams":
            return [Task(each, 8, 1, STREAMS * turn + index) for index, each in enumerate(self.openings)]
        return [Task(self.plain.chat_prompt(QUESTIONS[turn]), 80)]

    def warm_up(self, part: str) -> list[Task]:
        """Touches the weights, and for many streams also caches their prompts."""
        if part == "streams":
            return [Task(each, 2) for each in self.openings]
        return [Task(self.plain.chat_prompt(QUESTIONS[-1]), 16)]


def take_turns(
    servers: Sequence[Baton | LlamaServer], workload: Workload, part: str, turns: int
) -> list[list[Turn]]:
    """Returns each server's turns. The first server is the plain one, and the order reverses every turn."""
    results: list[list[Turn]] = [[] for _ in servers]
    for turn in range(turns):
        tasks = workload.tasks(part, turn)
        # A right prediction is the plain server's answer, so there that server always goes first.
        step = -1 if turn % 2 and part != "prediction" else 1
        for server, its_turns in list(zip(servers, results, strict=True))[::step]:
            its_turns.append(server.answer(tasks))
            if part == "prediction":
                tasks = [replace(tasks[0], prediction=its_turns[-1][0].text)]
        rates = ", ".join(f"{decode_rate(each[-1]):.1f}" for each in results)
        print(f"{part}, turn {turn + 1} of {turns}: {rates} tokens/s", file=sys.stderr)
    return results


def cells_of(comparison: Comparison | None) -> dict[str, str]:
    if comparison is None:
        return {"Turns": "all were left out"}
    changed = comparison.changed_answers
    return {
        "Plain": f"{comparison.plain_rate:.1f}",
        "Speculating": f"{comparison.rate:.1f}",
        "Ratio": f"{comparison.ratio:.2f}",
        "Turns": f"{comparison.turns} ({comparison.left_out} left out)",
        "Text": f"{changed} of {comparison.answers} changed" if changed else "same",
    }


class Race:
    def __init__(self, options: argparse.Namespace, stack: ExitStack) -> None:
        self.options = options
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.peer = LlamaPeer(model_folder(options.model), scratch, options.threads)
        self.plain = self.start_baton(stack, "plain", 'method = "off"')
        self.workload = Workload(self.plain)
        self.texts: dict[str, list[str]] = {}  # Of baton's plain turns.
        self.changed_parts: list[str] = []

    def start_baton(self, stack: ExitStack, name: str, keys: str) -> Baton:
        group = f"{GROUP}threads = {self.options.threads}\n"
        # A recheck would run on an idle server, in the other server's turn.
        tables = f"{group}{LIMITS_OFF}[recovery]\nrecheck_share = 0\n[speculation]\n{keys}\n"
        log = self.options.output / f"{name}.log"
        return Baton(stack.enter_context(baton_up(str(self.peer.model), tables, log)))

    def speculation_keys(self, part: str) -> str:
        keys: dict[str, object] = {"max_draft_tokens": self.options.max_draft_tokens}
        if part == "draft":
            keys["draft_model"] = str(model_folder(self.options.draft_model))
        return "\n".join(
            f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items() if value
        )

    def turns_of(self, part: str) -> int:
        return min(ROWS[part].turns, self.options.turns or ROWS[part].turns)

    def time_baton(self, part: str) -> dict[str, str]:
        with ExitStack() as stack:
            speculating = self.start_baton(stack, part, self.speculation_keys(part))
            for server in (self.plain, speculating):
                server.answer(self.workload.warm_up(part))
            before = speculating.drafts()
            plain, other = take_turns([self.plain, speculating], self.workload, part, self.turns_of(part))
            drafted, accepted = (now - then for now, then in zip(speculating.drafts(), before, strict=True))
        self.texts[part] = [answer.text for turn in plain for answer in turn]
        if self.texts[part] != [answer.text for turn in other for answer in turn]:
            self.changed_parts.append(part)
        drafts = ", ".join(f"{source} {accepted[source]} of {count}" for source, count in drafted.items())
        cells = cells_of(compare(plain, other, ROWS[part].must_end))
        return cells | {"Target": f"{ROWS[part].target:.2f}", "Accepted of drafted": drafts or "none"}

    def start_peer(self, stack: ExitStack, part: str, setting: str) -> LlamaServer:
        slots, context = (STREAMS, STREAMS * 256) if part == "streams" else (1, 2048)
        flags = ["--parallel", str(slots), "--ctx-size", str(context), "--cache-ram", "0", *setting.split()]
        if "draft-simple" in setting:
            draft = LlamaPeer(model_folder(self.options.draft_model), self.peer.scratch, self.peer.threads)
            flags += ["--spec-draft-model", str(draft.weights("f16"))]
        server = LlamaServer(stack.enter_context(llama_server(self.peer, flags)))
        server.answer(self.workload.warm_up(part))
        return server

    def time_peer(self, part: str) -> dict[str, str]:
        """Every setting takes every turn, and the best one is reported."""
        row = ROWS[part]
        with ExitStack() as stack:
            servers = [self.start_peer(stack, part, setting) for setting in ["", *row.peer_settings]]
            plain, *others = take_turns(servers, self.workload, part, min(self.turns_of(part), PEER_TURNS))
        results = [
            (compare(plain, turns, row.must_end), setting, turns)
            for setting, turns in zip(row.peer_settings, others, strict=True)
        ]
        best, setting, turns = max(results, key=lambda each: each[0].ratio if each[0] else 0)
        answers = [answer for turn in turns for answer in turn]
        drafts = f"{sum(each.accepted for each in answers)} of {sum(each.drafted for each in answers)}"
        return cells_of(best) | {"Accepted of drafted": drafts, "Best setting": f"`{setting}`"}


def table_of(engine: str, rows: dict[str, dict[str, str]]) -> str:
    columns: dict[str, dict[str, str]] = {}
    for part, cells in rows.items():
        for column, cell in cells.items():
            columns.setdefault(column, {})[ROWS[part].title] = cell
    return format_table(engine, columns)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benchmarks/speculation", description=__doc__)
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="a hub name or a folder"
    )
    parser.add_argument("--draft-model", default=DEFAULT_MODEL, help="a hub name or a folder")
    parser.add_argument("--parts", nargs="+", choices=ROWS, default=list(ROWS), help="the rows to measure")
    engines = ["baton", "llama-server"]
    parser.add_argument("--engines", nargs="+", choices=engines, default=engines)
    parser.add_argument("--turns", type=positive, help="at most this many turns in a row of the table")
    parser.add_argument("--max-draft-tokens", type=positive, help="in place of baton's default")
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument(
        "--output", type=Path, default=BUILD / "speculation", help="for tables.md, answers.json and logs"
    )
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    options.output.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        race = Race(options, stack)
        text = ""
        for engine in options.engines:
            if engine == "baton":
                rows = {part: race.time_baton(part) for part in options.parts}
                (options.output / "answers.json").write_text(json.dumps(race.texts, indent=2))
            else:
                rows = {part: race.time_peer(part) for part in options.parts if ROWS[part].peer_settings}
            if rows:
                print(table := table_of(engine, rows), end="\n\n", flush=True)
                text += f"{table}\n\n"
                (options.output / "tables.md").write_text(text, encoding="utf-8")
    if race.changed_parts:
        raise RuntimeError(f"speculation changed baton's text in: {', '.join(race.changed_parts)}")


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"speculation: {error}")
