"""The simulator finds bugs. Each test plants one in a core's source, rebuilds, and expects to be told."""

import re
import subprocess
from dataclasses import dataclass

import pytest
from planting import build_with_change


@dataclass
class Bug:
    file: str
    right: str
    wrong: str
    complaint: str


BUGS = {
    "the room never releases prefill's pages": Bug(
        "actors/front/room/room.cpp",
        "context.send(leader(stage.prefill()), msg::about<msg::Release>(state_.attempt()));",
        "",
        "an idle cluster holds|gave up waiting",
    ),
    "the room takes a token from an earlier attempt": Bug(
        "actors/front/room/room.cpp",
        "if (!is_current(token.attempt())) return;",
        "",
        "is wrong",
    ),
    "the supervisor ignores incarnations": Bug(
        "actors/node/supervisor/supervisor.cpp",
        "member().process() == process",
        "member().process().name() == process.name()",
        "restarted though nothing was wrong",
    ),
    "pages are freed while a step or copy still uses them": Bug(
        "actors/rank/leader.cpp",
        "if (++scheduler_.find(closed.attempt())->confirmations < shape_.tp()) return;",
        "if (context.sender().process() != context.process()) return;",
        "touched page",
    ),
    "decode starts after the first piece of KV": Bug(
        "actors/rank/executor/executor.cpp",
        "sequence.tokens_missing() - copied.tokens()",
        "sequence.tokens_missing() == 0 ? -1 : 0",
        "is wrong",
    ),
    "a snapshot leaves out a field": Bug(
        "actors/rank/scheduled_sequence.cpp",
        "kept.set_priority(priority);",
        "",
        "restored from its snapshot",
    ),
    "the watchdog takes a busy machine for death": Bug(
        "actors/node/supervisor/watchdog.cpp",
        "effort ? 0 : silence.idle_ticks() + 1",
        "effort && loading ? 0 : silence.idle_ticks() + 1",
        "restarted though nothing was wrong",
    ),
    "transfers to a dead group are never ended": Bug(
        "actors/node/supervisor/node.cpp",
        "if (was_up) tell_ranks(context, entry);",
        "",
        "staging buffers|did not serve|was given up",
    ),
    "a worker keeps its groups when its session ends": Bug(
        "actors/node/supervisor/node.cpp",
        "restart_as_planned(context, entry, entry.reason());",
        "entry.set_up(true);",
        "never became whole|restarted though|holds|gave up waiting|did not serve",
    ),
    "a page is written while it is being saved": Bug(
        "actors/rank/hicache_link.cpp",
        "    pool_.begin_copy(page);\n",
        "",
        "a copy touched page",
    ),
    "a slot is fetched before it is filled": Bug(
        "actors/hicache/host_index.cpp",
        "if (!slot || !slots_[*slot].is_whole) break;",
        "if (!slot) break;",
        "is wrong",
    ),
    "a hit does not restore its state checkpoint": Bug(
        "actors/rank/scheduler.cpp",
        "if (held.position != sequence.planned) continue;",
        "if (held.position != sequence.planned || !held.is_new) continue;",
        "the state of request .* is wrong",
    ),
    "a step that overflowed is cached": Bug(
        "actors/rank/leader.cpp",
        "  scheduler_.find(attempt)->is_uncached = true;\n",
        "",
        "NaN",
    ),
    "the model worker forgets a sequence's new pages": Bug(
        "actors/rank/executor/model_worker.cpp",
        "planned.new_pages().begin(), planned.new_pages().end()",
        "planned.new_pages().end(), planned.new_pages().end()",
        "too few pages",
    ),
    "the KV transfer worker keeps a buffer that it should drop": Bug(
        "actors/rank/executor/kv_transfer_worker.cpp",
        "landed_.erase(drop.buffer());",
        "",
        "staging buffers",
    ),
    "`why` overlooks requests that failed": Bug(
        "actors/observe/monitor/symptoms.cpp",
        "if (unserved == 0) return;",
        "if (unserved >= 0) return;",
        "`why` named no cause",
    ),
    "a leader ignores its credit": Bug(
        "actors/rank/leader.cpp",
        " || !credit_.has_credit()) return std::nullopt;",
        ") return std::nullopt;",
        "ran ahead of its credit",
    ),
    "a paused sequence goes on decoding": Bug(
        "actors/rank/leader.cpp",
        "sequence->is_paused = pause.is_paused();",
        "",
        "while it was paused",
    ),
    "a save that was given up counts as done": Bug(
        "actors/rank/hicache_link.cpp",
        "returning(slots.ticket(), false)",
        "returning(slots.ticket(), true)",
        "is wrong",
    ),
}


@pytest.mark.parametrize("name", BUGS)
def test_the_simulator_catches(name, tmp_path):
    bug = BUGS[name]
    baton = build_with_change(bug.file, bug.right, bug.wrong, tmp_path)
    result = subprocess.run([baton, "sim", "--seeds", "2000"], capture_output=True, text=True)
    print(result.stderr)
    assert result.returncode == 1
    assert re.search(bug.complaint, result.stderr)
