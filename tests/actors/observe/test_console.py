"""The console's commands."""

import json
import os
import pty
import select
import subprocess

import pytest
from cluster import mixed, pair, run_baton, wait_until
from faults import frozen
from paths import BATON
from streams import ENDLESS, ENDLESS_WAIT, PATIENCE, SLOW_DUMMY, BrokenStreamError, RefusedError, request


def error_of(cluster, command):
    result = run_baton("console", cluster.config, "-c", command)
    assert result.returncode == 1
    return result.stderr


def test_actors_have_mailboxes_and_rates_and_top_has_the_stages(start_cluster):
    cluster = start_cluster(pair())
    stream = cluster.send(request(10, ENDLESS)).read(200)
    actors, top = cluster.actors(), cluster.console("top")
    stream.hang_up()
    assert actors["decode-0/rank-0"]["rate"] > actors["prefill-0/rank-0"]["rate"]
    assert actors["prefill-0/rank-0"]["mailbox"] == 0
    assert {row["stage"]: row["requests"] for row in top["stages"] if row["requests"]} == {"decoding": 1}
    assert [(row["request"], row["groups"]) for row in top["requests"]] == [(stream.id, "decode-0")]


def test_inspect_shows_any_actor_and_no_token(start_cluster):
    cluster = start_cluster(pair(1, 2), hicache={"host_size": "1MB"})
    stream = cluster.send(request(40, ENDLESS)).read(2)
    states = {path: cluster.console(f"inspect {path}") for path in cluster.actors()}
    stream.hang_up()
    assert states["front/room/1"]["request"]["prompt"] == {"count": 40}
    assert states["decode-0/rank-0"]["sequences"][0]["prompt_tokens"] == 40
    assert "opaque" not in json.dumps(states)


def test_a_request_is_found_after_its_end_and_while_the_front_is_frozen(start_cluster):
    cluster = start_cluster(pair(2, 1), recovery={"watchdog": "10m"})
    stream = cluster.send(request(100, 5), client_id="order 66")
    stream.finish()
    cluster.answer(request(50, 3, seed=1))
    cluster.wait_until_clean()
    with frozen(cluster.pid("front")):
        timeline = cluster.console(f"request {stream.id}")
        assert cluster.console('request "order 66"') == timeline
        last = cluster.console("tail front/room/1 3")
    assert [stage["stage"] for stage in timeline["stages"]] == [
        "queued",
        "reserving",
        "awaiting_prefill",
        "prefilling",
        "handing_off",
        "decoding",
    ]
    counts = {(event["actor"], event["message"]): event["count"] for event in timeline["events"]}
    assert (counts["front/gateway", "Token"], counts["decode-0/rank-0/executor", "RunStep"]) == (5, 4)
    assert counts["prefill-0/rank-1/executor", "RunStep"] == 1
    assert "cause=length" in timeline["ending"]
    assert [row["from"] for row in last] == ["front/router"] * 3
    assert sorted(row["type"] for row in last) == ["Cancel", "KvArrived", "Token"]


def test_cancel_ends_a_stream_with_an_error(start_cluster):
    cluster = start_cluster(pair())
    stream = cluster.send(request(10, ENDLESS), client_id="mine").read(1)
    cluster.console("cancel mine")
    with pytest.raises(BrokenStreamError, match="an operator cancelled"):
        stream.finish()
    assert cluster.ending(stream)["cause"] == "cancelled"
    cluster.wait_until_clean()


def test_a_drained_group_finishes_its_requests_and_gets_no_more(start_cluster, cold):
    cluster = start_cluster(mixed(replicas=2))
    running = cluster.send(request(10, 3000)).read(1)
    cluster.console("drain mixed-0")
    for seed in range(3):
        stream = cluster.send(request(10, 2, seed))
        stream.finish()
        assert cluster.console(f"request {stream.id}")["stages"][-1]["groups"] == ["mixed-1"]
    cluster.console("drain mixed-1")
    wait_until(lambda: cluster.health()[0] == 503)
    assert [finding["cause"] for finding in cluster.console("why")["findings"]] == ["drained"]
    with pytest.raises(RefusedError, match="503: .*mixed-1 is drained"):
        cluster.answer(request(10, 2))
    assert running.finish() == cold(running.body)
    cluster.console("undrain mixed-0")
    cluster.wait_until_whole()


def test_limits_change_at_once_and_outlive_the_front(start_cluster):
    cluster = start_cluster(pair(max_running_requests=1, **SLOW_DUMMY), admission=ENDLESS_WAIT)
    assert "max_queued_requests=0" in cluster.console("set max_queued_requests 0")["done"]
    for _ in range(2):
        running = cluster.send(request(10, ENDLESS)).read(1)
        with pytest.raises(RefusedError, match="429: .*max_queued_requests is 0"):
            cluster.answer(request(10, 2))
        running.hang_up()
        front = cluster.pid("front")
        cluster.console("restart front")
        wait_until(lambda front=front: cluster.pid("front") not in (None, front))
        cluster.wait_until_whole()


def test_faults_are_injected_where_the_config_allows(start_cluster, cold):
    cluster = start_cluster(pair(1, 2), cluster={"allow_faults": True}, recovery={"watchdog": "10m"})
    cluster.console("freeze decode-0/rank-1")
    wait_until(lambda: cluster.actors()["decode-0/rank-1"]["state"] == "unresponsive")
    cluster.console("thaw decode-0/rank-1")
    cluster.wait_until_whole()
    cluster.console("kill decode-0/rank-1")
    cluster.wait_for_log("decode-0 restarts: decode-0/rank-1 was killed by SIGKILL")
    assert cluster.answer(request(10, 2)) == cold(request(10, 2))


def test_mistakes_are_named(start_cluster):
    cluster = start_cluster(pair())
    bystander = cluster.send(request(10, ENDLESS)).read(1)
    mistakes = {
        "inspct node": "try inspect",
        "inspect": "usage: inspect PATH",
        "inspect nobody": 'no actor "nobody"',
        "tail front/router many": '"many" is not a count',
        "request cmpl-0": 'no request "cmpl-0"',
        "cancel cmpl-0": 'no request "cmpl-0" is live',
        'cancel ""': 'no request "" is live',
        "drain front": "front is not a group",
        "restart node": "no group, rank, front, coordinator or hicache",
        "set max_wiat 1s": 'did you mean "max_wait"',
        "set max_wait 5": 'did you mean "5s"',
        "kill front": "allow_faults",
    }
    for command, message in mistakes.items():
        assert message in error_of(cluster, command)
    bystander.hang_up()
    assert cluster.restarts() == {}


def test_a_terminal_has_completion_and_history(start_cluster):
    cluster = start_cluster(pair())
    terminal, its_end = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], its_end)
    console = subprocess.Popen([BATON, "console", cluster.config], env={"TERM": "xterm"}, **streams)

    def type_and_expect(keys, *texts):
        os.write(terminal, keys.encode())
        seen = ""
        for text in texts:
            while text not in seen:
                assert select.select([terminal], [], [], PATIENCE)[0], seen
                seen += os.read(terminal, 65536).decode()
            seen = seen.partition(text)[2]

    try:
        type_and_expect("", "baton> ")
        type_and_expect("insp\tfront/ad\t\n", "typical_answer", "baton> ")
        type_and_expect("\x1b[A\n", "typical_answer", "baton> ")
        type_and_expect("top\n", "STAGE", "Press Enter", "STAGE", "Press Enter")
        type_and_expect("\n", "baton> ")
        type_and_expect("quit\n")
        assert console.wait(PATIENCE) == 0
    finally:
        console.kill()
        os.close(terminal)
        os.close(its_end)
