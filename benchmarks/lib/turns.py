"""The arithmetic of a comparison in which servers take turns at the same requests."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

# A line of code or a record of JSON is about this long, and real text seldom has one twice in a row.
LOOP = re.compile(r"(.{40,}?)\1", re.DOTALL)


def loops(text: str) -> bool:
    """Digits are ignored, so that a numbered list of equal items is a loop too."""
    return LOOP.search(re.sub(r"\d", "", text)) is not None


@dataclass(frozen=True)
class Answer:
    text: str
    tokens: int
    first_token_at: float
    ended_at: float
    was_cut: bool  # By its limit on tokens.
    drafted: int = 0
    accepted: int = 0


# The answers to requests that were sent together.
Turn = Sequence[Answer]


def decode_rate(turn: Turn) -> float:
    """Returns the tokens a second of all streams together, not counting any stream's first token."""
    seconds = max(each.ended_at for each in turn) - min(each.first_token_at for each in turn)
    return sum(each.tokens - 1 for each in turn) / seconds


def counts(turn: Turn, must_end: bool) -> bool:
    """An answer that loops or runs on is easy to draft, and would flatter speculation."""
    has_bad_answer = any(loops(each.text) or (must_end and each.was_cut) for each in turn)
    return not has_bad_answer and any(each.tokens > 1 for each in turn)


@dataclass(frozen=True)
class Comparison:
    """The three figures are medians over the turns that count."""

    plain_rate: float
    rate: float
    ratio: float
    turns: int
    left_out: int
    answers: int  # Of all turns, as is the next.
    changed_answers: int


def compare(plain: Sequence[Turn], speculating: Sequence[Turn], must_end: bool) -> Comparison | None:
    """Returns None if no turn counts."""
    pairs = list(zip(plain, speculating, strict=True))
    rates = [
        (decode_rate(one), decode_rate(other))
        for one, other in pairs
        if counts(one, must_end) and counts(other, must_end)
    ]
    if not rates:
        return None
    is_changed = [a.text != b.text for one, other in pairs for a, b in zip(one, other, strict=True)]
    return Comparison(
        plain_rate=statistics.median(one for one, _ in rates),
        rate=statistics.median(other for _, other in rates),
        ratio=statistics.median(other / one for one, other in rates),
        turns=len(rates),
        left_out=len(pairs) - len(rates),
        answers=len(is_changed),
        changed_answers=sum(is_changed),
    )
