"""Computes goodput, refusal times and recovery time from the tries of a run with a burst of load."""

from collections.abc import Sequence

from lib.load import Burst, Goodput, Try, goodput

# In seconds. Even under light load, a request may queue behind one or two long prompts, and each takes
# up to a second on two cores.
NORMAL_WAIT = 2.0


def of_burst(burst: Burst, tries: Sequence[Try]) -> list[Try]:
    """Returns the tries of the clients that arrived during the burst, including their retries."""
    return [record for record in tries if burst.before <= record.arrived < burst.end]


def burst_goodput(burst: Burst, tries: Sequence[Try]) -> Goodput:
    """Measures until the burst's last try ended, so that the time to drain the queue counts too."""
    endings = [record.ended for record in of_burst(burst, tries)]
    return goodput(tries, burst.before, max([burst.end, *endings]))


def time_to_normal(burst: Burst, tries: Sequence[Try]) -> float:
    """Returns the seconds from the end of the burst until service is normal.

    Service is normal once the burst's tries have ended and no later try fails or waits over NORMAL_WAIT.
    """
    troubled_until = [burst.end]
    for record in tries:
        if record.arrived < burst.end or record.outcome != "completed":
            troubled_until.append(record.ended)
        elif record.wait is not None and record.wait > NORMAL_WAIT:
            troubled_until.append(record.planned + record.wait)
    return max(troubled_until) - burst.end


def refusal_times(tries: Sequence[Try]) -> list[float]:
    return [record.ended - record.planned for record in tries if record.outcome == "refused"]


def count(tries: Sequence[Try], outcome: str) -> int:
    return sum(record.outcome == outcome for record in tries)
