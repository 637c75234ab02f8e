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
    "a request that is withdrawn keeps what it was promised": Bug(
        "actors/front/admission/admission_queue.cpp",
        "registry_.withdraw(group, withdraw.attempt());",
        "static_cast<void>(group);",
        "promised capacity|never became whole",
    ),
    "the gateway takes a position twice": Bug(
        "actors/front/gateway/open_request.cpp",
        "token.position() == open.request().emitted().count()",
        "token.position() <= open.request().emitted().count()",
        "is wrong|after its last",
    ),
    "the gateway takes a token from an earlier round": Bug(
        "actors/front/gateway/open_request.cpp",
        "token.attempt().number() == open.request().round()",
        "token.attempt().number() <= open.request().round() + 1",
        "after it was recalled",
    ),
    "a node follows a coordinator of a lower epoch": Bug(
        "actors/node/membership/election.cpp",
        "if (news.epoch() > highest()) {",
        "if (news.epoch() > highest() || (news.coordinates() && news.epoch() != highest())) {",
        "deposed coordinator|two nodes were elected in one epoch",
    ),
    "a leader keeps the wrong tokens for a resumable stream": Bug(
        "actors/front/room/job.cpp",
        "if (!request.keep_as().empty()) *recipient.mutable_emitted() = room.emitted();",
        "if (!request.keep_as().empty()) *recipient.mutable_emitted() = request.prompt();",
        "were kept for .* are wrong",
    ),
    "a recheck blames the group that it ran on": Bug(
        "actors/front/gateway/rechecker.cpp",
        "  *state_.mutable_to_ask() = state_.suspects();\n  state_.set_phase(State::REPEAT);",
        '  blame(context, group, "");\n  state_.set_phase(State::REPEAT);',
        "blamed though it computes rightly",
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
        "actors/rank/leader.cpp",
        "if (is_from_coordinator(context)) broadcast(context, down);",
        "if (is_from_coordinator(context) && down.is_planned()) broadcast(context, down);",
        "staging buffers|did not serve|was given up",
    ),
    "a coordinator takes back a group that it has given up": Bug(
        "actors/front/router/router.cpp",
        "given_up_[lost.key()] = rank_0_of(lost.mapped());",
        "",
        "was taken back",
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
        "row.new_pages().begin(), row.new_pages().end()",
        "row.new_pages().end(), row.new_pages().end()",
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
        "sequence.is_held = is_short && ",
        "sequence.is_held = is_short && sequence.is_paused && ",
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
    "a state checkpoint is saved as if it were KV": Bug(
        "actors/rank/hicache_link.cpp",
        "are_state ? copy.pages_size() : 0",
        "are_state ? 1 : 0",
        "mixed up KV and state",
    ),
    "tenants share their cached pages": Bug(
        "actors/front/gateway/http_edge.cpp",
        "generation.tenant.scoped(generation.cache_salt)",
        "generation.cache_salt",
        "another tenant's pages",
    ),
    "a tenant runs more requests than it may": Bug(
        "actors/front/admission/quotas.cpp",
        "account.requests() >= tenant.max_running_requests()",
        "account.requests() > tenant.max_running_requests()",
        "past its limit",
    ),
    "prefill is shared without regard to weights": Bug(
        "actors/front/admission/shares.cpp",
        "start + cost / account.tenant().weight()",
        "start + cost",
        "got tokens as",
    ),
    "a flooding tenant keeps what it holds": Bug(
        "actors/front/admission/displacement.cpp",
        "taking.victims.push_back(next->grant->attempt());",
        "",
        "a tenant within its share",
    ),
    "a rank keeps a draft that the model did not sample": Bug(
        "model/speculation/verification.cpp",
        "sequence.tokens[position + accepted] != token",
        "(sequence.tokens[position + accepted] | 1) != (token | 1)",
        "is wrong",
    ),
    "drafts run past the edge of a page that takes a state checkpoint": Bug(
        "actors/rank/scheduler.cpp",
        "shape_.state_pages() > 0 ? pages",
        "shape_.state_pages() > 9 ? pages",
        "drafts past the edge",
    ),
    "a page's key leaves out the token that its MTP rows depend on": Bug(
        "actors/hicache/page_hasher.cpp",
        "tokens.first(key_tokens_)",
        "tokens.first(page_tokens_)",
        "another next token",
    ),
    "a reload stops a group that is in use": Bug(
        "actors/node/supervisor/node_reload.cpp",
        "if (!entry.up()) return retire(context);",
        "if (!entry.is_needed()) return retire(context);",
        "while it was in use",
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
