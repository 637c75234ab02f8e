"""The arithmetic behind benchmarks/overload and benchmarks/incident."""

import pytest
from lib.burst_figures import burst_goodput, time_to_normal
from lib.load import Burst, Goodput, Try

BURST = Burst(factor=10, before=10, seconds=10, after=30)


def a_try(planned, ended, outcome="completed", wait=0.0, arrived=None):
    return Try(arrived or planned, planned, None, ended, outcome, prompt_tokens=90, tokens=100, wait=wait)


def test_goodput_counts_answers_until_the_last_retry_of_the_burst():
    calm = [a_try(1, 2), a_try(40, 41)]
    burst = [a_try(11, 13), a_try(19, 24), a_try(24, 30, "gave_up", arrived=17)]
    assert burst_goodput(BURST, calm + burst) == Goodput(requests=2 / 20, tokens=200 / 20)


@pytest.mark.parametrize(
    ("last", "seconds"),
    [
        (a_try(30, 35, wait=0.5), 0),
        (a_try(19, 23), 3),
        (a_try(24, 26, arrived=19), 6),
        (a_try(27, 27, "refused"), 7),
        (a_try(30, 35, wait=3), 13),
    ],
)
def test_service_is_normal_after_the_last_trouble(last, seconds):
    assert time_to_normal(BURST, [a_try(11, 12), last]) == seconds
