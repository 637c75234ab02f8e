"""`baton sim` as its users run it."""

import re
from collections import Counter

import pytest
from cluster import run_baton


def counts(output):
    return {name: int(count) for count, name in re.findall(r"^ +(\d+) (.*)$", output, re.MULTILINE)}


def test_two_thousand_seeds_keep_every_promise():
    happened = Counter()
    for first in range(1, 2001, 250):
        result = run_baton("sim", "--seed", str(first), "--seeds", "250")
        assert result.returncode == 0, result.stderr
        happened.update(counts(result.stdout))
    causes = ["end_token", "length", "hang_up", "overloaded", "unavailable", "deadline", "shutdown", "failed"]
    events = ["restarts", "preemptions", "answers resumed mid-stream and completed"]
    events += ["sessions that workers lost", "groups vacated", "requests that overflowed", "flushes"]
    events += ["prompts that decode prefilled for prefill", "pauses by slow readers", "credits"]
    events += ["requests that the gateway had no time for", "troubles that `why` explained"]
    events += ["elections", "rechecks", "tokens that went through the router"]
    events += [
        "of them for another tenant",
        "floods that tenants shared fairly",
        "groups that a reload stopped",
    ]
    events += ["drafts that were accepted", "drafts that were rejected"]
    causes += ["slow_reader", "deferred", "rate_limited"]
    events += [f"of them cached {where}" for where in ("on a device", "on the host", "in storage")]
    for name in [*events, *(f"ended: {cause}" for cause in causes)]:
        assert happened[name] >= 20, name
    assert happened["groups blamed, each rightly"] > 0
    assert happened["answers resumed at another gateway, from kept tokens"] > 0


def test_seeds_with_two_live_coordinators_keep_every_promise():
    result = run_baton("sim", "--seeds", "250", "--two-coordinators")
    assert result.returncode == 0, result.stderr
    happened = counts(result.stdout)
    assert happened["times that two coordinators were alive"] >= 250
    assert happened["answers that outlived a coordinator and completed"] >= 20


def test_a_seed_repeats_exactly():
    first, again, other = (run_baton("sim", "--seed", seed, "--trace").stdout for seed in ("3", "3", "5"))
    assert "StepDone" in first
    assert first == again
    assert first != other


@pytest.mark.parametrize("words", [["--seeds", "0"], ["--seed", "-1"], ["--seed", "many"]])
def test_a_bad_number_is_refused(words):
    result = run_baton("sim", *words)
    assert result.returncode != 0
    assert words[0] in result.stderr
