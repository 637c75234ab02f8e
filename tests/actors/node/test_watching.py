"""The console, the metrics and replay show all nodes, whatever their clocks say."""

import json
import os
import re
import signal
import time
from pathlib import Path

from cluster import run_baton, wait_until
from fleet import on
from paths import BUILD
from streams import ENDLESS, request

APART = [on("b", "prefill"), on("c", "decode", tp=2)]
PATIENT = {"watchdog": "10m"}


def clock_off_by(seconds):
    shim = BUILD / "tests/actors/node/libwrong_clock.so"
    return {"env": os.environ | {"LD_PRELOAD": str(shim), "CLOCK_OFF_BY": str(seconds)}}


def test_the_console_reaches_into_a_worker(fleet):
    tables = {"recovery": PATIENT, "cluster": {"allow_faults": True}, "hicache": {"host_size": "8MB"}}
    front = fleet.configure(APART, **tables).start_all()
    assert front.actors()["node@c"]["pid"] == fleet.nodes["c"].process.pid
    assert front.console("inspect uplink@b")["vitals"] == {"joined": True}
    assert "Joined" in [row["type"] for row in front.console("tail node@c")]

    front.console("freeze decode-0/rank-1")
    wait_until(lambda: front.causes() == [("frozen", ["decode-0/rank-1"])])
    front.console("thaw decode-0/rank-1")
    front.console("restart hicache@b")
    front.console("kill prefill-0")
    wait_until(lambda: front.restarts() == {"hicache@b": 1, "prefill-0": 1}, front.log)
    front.wait_until_whole()


def test_a_frozen_node_holds_up_no_page(fleet):
    front = fleet.configure(APART, recovery=PATIENT).start_all()
    os.kill(fleet.nodes["c"].process.pid, signal.SIGSTOP)
    wait_until(lambda: front.causes() == [("frozen", ["node@c"])])
    metrics = front.metrics()
    assert metrics['baton_actor_up{actor="node@c"}'] == 0
    assert metrics['baton_actor_up{actor="prefill-0/rank-0"}'] == 1
    os.kill(fleet.nodes["c"].process.pid, signal.SIGCONT)


def test_each_series_comes_once_from_one_node(fleet):
    front = fleet.configure(APART, hicache={"host_size": "8MB"}).start_all()
    page = front.fetch(front.admin_port, "GET", "/metrics")[1]
    series = [line.rpartition(" ")[0] for line in page.splitlines() if not line.startswith("#")]
    assert len(series) == len(set(series))
    assert {'baton_pages{group="decode-0"}', 'baton_node_up{node="b"}', "baton_host_pages"} <= set(series)
    worker = fleet.nodes["b"]
    assert worker.metrics(int(worker.wait_for_log(r"metrics are at .*:(\d+)")[1])) == {"baton_joined": 1}


def test_a_prompt_goes_to_the_host_that_has_its_pages(fleet, cold):
    groups = [on("b", "prefill"), on("c", "prefill"), on("a", "decode")]
    front = fleet.configure(groups, hicache={"host_size": "8MB"}).start_all()
    bodies = [request(321, 1, seed) for seed in range(2)]
    for body in bodies:
        front.answer(body)
    front.wait_until_clean()
    front.console("roll")
    for body in reversed(bodies):
        assert front.answer(body) == cold(body)
    assert front.cached_tokens() == {"device": 0, "host": 640, "storage": 0}


def test_stored_pages_outlive_all_nodes(fleet, cold, tmp_path):
    fleet.configure(APART, hicache={"host_size": "8MB", "storage_dir": str(tmp_path / "pages")})
    body = request(321, 4)
    fleet.start_all().answer(body)
    for name in "abc":
        fleet.stop(name)
    front = fleet.start_all()
    assert front.answer(body) == cold(body)
    assert front.cached_tokens()["storage"] == 320


def test_replay_and_timelines_do_not_trust_clocks(fleet, go_on_the_same):
    fleet.configure(APART, recovery=PATIENT)
    fleet.start("b", **clock_off_by(-86400))
    fleet.start("c", **clock_off_by(3600))
    front = fleet.start("a").wait_until_started()
    stream = front.send(request(70, ENDLESS, seed=1)).read(3)
    fleet.kill("c")
    front.wait_for_state("c", "lost")
    fleet.start("c", **clock_off_by(-7200))
    fleet.wait_until_whole()
    assert go_on_the_same(front, [stream]) == [2]
    hours = {name: node.log()[:13] for name, node in fleet.nodes.items()}
    assert len(set(hours.values())) == 3, "their logs show that the clocks differ"

    events = [(event["actor"], event["message"]) for event in front.console(f"request {stream.id}")["events"]]
    assert events.count(("decode-0/rank-0", "ReservePages")) == 2
    assert events[0] == ("front/room/1", "Submit")
    assert events.count(("prefill-0/rank-0", "Prefill")) == 2

    traces = Path(front.console("collect")["folder"])
    time.sleep(2.5)  # The copies end, and the first node's trace goes on.
    status = json.loads(run_baton("replay", traces, "--why", "--json").stdout)
    assert status["findings"] == []
    lost_at = re.search(r"^(\S+ \S+) .*node c was lost", front.log(), re.MULTILINE)[1]
    said = run_baton("replay", traces, "--until", lost_at[:23] + "999", "--why").stdout
    assert "Node down: node c was lost" in said

    for name in "abc":
        fleet.stop(name)
    replays = [run_baton("replay", folder).stdout for folder in (traces, traces.parents[1])]
    collected, whole = (int(re.search(r"All (\d+) outputs", text)[1]) for text in replays)
    alone = int(re.search(r"All (\d+) outputs", run_baton("replay", traces / "c").stdout)[1])
    assert 0 < alone < collected < whole
