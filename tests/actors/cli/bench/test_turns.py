"""The arithmetic behind benchmarks/speculation."""

import colorsys
import inspect
import json
import tomllib

import pytest
from lib.baton_up import cluster_config
from lib.turns import Answer, Comparison, compare, decode_rate, loops

SENTENCE = "The keeper climbed the stairs and lit the lamp. "


def turn(seconds, text="Hello", was_cut=False):
    """Ten tokens after the first."""
    return [Answer(text, 11, 100, 100 + seconds, was_cut)]


@pytest.mark.parametrize(
    "text",
    ["Once, " + 2 * SENTENCE + "Then", "ha" * 50, "".join(f"{item}. {SENTENCE}" for item in (9, 10, 11))],
)
def test_a_loop_is_found(text):
    assert loops(text)


def test_code_and_records_are_no_loops():
    assert not loops(inspect.getsource(colorsys))
    assert not loops(
        json.dumps([{"full_name": name, "office_city": "Rome"} for name in ("Al", "Bo", "Cy", "Di")])
    )


def test_a_rate_leaves_out_every_first_token():
    assert decode_rate([Answer("", 5, 1, 2, True), Answer("", 9, 2, 4, True)]) == 4


def test_turns_that_loop_or_run_on_are_left_out():
    plain = [turn(1), turn(2), turn(5), turn(1, 2 * SENTENCE), turn(1, was_cut=True)]
    speculating = [turn(0.5), turn(0.5), turn(5, "Other"), turn(0.1, 2 * SENTENCE), turn(0.1, was_cut=True)]
    assert compare(plain, speculating, must_end=True) == Comparison(
        plain_rate=5, rate=20, ratio=2, turns=3, left_out=2, answers=5, changed_answers=1
    )
    assert compare(plain, speculating, must_end=False).turns == 4
    assert compare(plain[3:], speculating[3:], must_end=True) is None


def test_a_benchmark_speculates_only_if_it_asks_to():
    assert tomllib.loads(cluster_config("m", "[admission]"))["speculation"] == {"method": "off"}
    assert tomllib.loads(cluster_config("m", "[speculation]"))["speculation"] == {}
