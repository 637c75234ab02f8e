"""What a cluster made of a burst."""

from collections.abc import Sequence

from lib.load import Burst, Goodput, Try, goodput

# Even in calm, a request may find a long prompt or two ahead of it, at up to a second each on two cores.
NORMAL_WAIT = 2.0


def of_burst(burst: Burst, tries: Sequence[Try]) -> list[Try]:
    """Those of the clients that arrived in it, with their retries."""
    return [record for record in tries if burst.before <= record.arrived < burst.end]


def burst_goodput(burst: Burst, tries: Sequence[Try]) -> Goodput:
    """Until the burst's last try ended, so that work which was queued in it is paid for in time as well."""
    endings = [record.ended for record in of_burst(burst, tries)]
    return goodput(tries, burst.before, max([burst.end, *endings]))


def time_to_normal(burst: Burst, tries: Sequence[Try]) -> float:
    """From the burst's end until its tries have ended, and no later one fails or waits over NORMAL_WAIT."""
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
