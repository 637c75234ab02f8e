"""The flight recorder, and `baton replay`."""

import json
import re
import shutil
import struct
import subprocess
import time

import pytest
from cluster import Cluster, mixed, pair, processes_of_session, run_baton, wait_until, write_config
from faults import frozen
from planting import build_with_change
from streams import ENDLESS, PATIENCE, RefusedError, request

# Two ids that no count, time or key of a trace is likely to put side by side, as a prompt holds them.
SECRET = [457, 389] * 50


def traces_of(cluster):
    return cluster.config.with_name("state") / "traces"


def replayed(folder, *words):
    result = run_baton("replay", folder, *words)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def incident(tmp_path_factory, model):
    """A run with a freeze and kills, which ends with kill -9."""
    folder = tmp_path_factory.mktemp("incident")
    tables = {"hicache": {"host_size": "1MB", "storage_dir": "kv"}, "recovery": {"watchdog": "2s"}}
    cluster = Cluster(write_config(folder, model, pair(2, 2), **tables))
    try:
        cluster.wait_until_started()
        cluster.first = cluster.send(
            {"prompt": SECRET * 3, "max_tokens": 4, "ignore_eos": True, "stop": "hunter2"}
        )
        cluster.first.finish()
        cluster.console("set max_wait 1m")
        stream = cluster.send(request(100, ENDLESS)).read(10)
        with frozen(cluster.pid("decode-0/rank-1")):
            cluster.frozen_at = cluster.wait_for_log(r"(\S+ \S+) warning node: decode-0 restarts")[1]
        for victim in ("prefill-0/rank-0", "hicache", "front"):
            cluster.wait_until_whole()
            cluster.kill(victim)
            cluster.wait_for_log(f"{victim.partition('/')[0]} is back")
        stream.hang_up()
        cluster.wait_until_whole()
        stream = cluster.send(request(100, ENDLESS, seed=1)).read(10)
    finally:
        cluster.process.kill()
        cluster.process.wait()
    stream.hang_up()
    wait_until(lambda: not processes_of_session(cluster.process.pid))
    return cluster


def test_a_run_with_kills_replays_with_no_difference(incident):
    outputs = re.match(r"All (\d+) outputs of \d+ inputs were reproduced", replayed(traces_of(incident)))
    assert int(outputs[1]) > 1000


def test_a_trace_holds_no_text_and_no_token(incident):
    everything = b"".join(file.read_bytes() for file in traces_of(incident).iterdir())
    assert incident.first.id.encode() in everything
    assert struct.pack("<2i", *SECRET[:2]) not in everything
    assert b"hunter2" not in everything
    assert (incident.config.with_name("kv") / "v1/secret").read_bytes() not in everything


def test_a_changed_scheduler_fails_at_its_first_step(incident, tmp_path):
    right = "int unclaimed = chunk_tokens;"
    changed = build_with_change("actors/rank/scheduler.cpp", right, right.replace(";", " - 1;"), tmp_path)
    result = subprocess.run(
        [changed, "replay", traces_of(incident)], capture_output=True, text=True, timeout=PATIENCE
    )
    assert result.returncode == 1
    first, _, recorded, replayed_ = result.stderr.splitlines()
    assert first.startswith("baton: prefill-0/rank-0 differs at")
    assert re.search(r"recorded .* RunStep .*request: 1 .* tokens: 256 ", recorded)
    assert re.search(r"replayed .* RunStep .*request: 1 .* tokens: 255 ", replayed_)


def test_why_and_any_state_can_be_had_as_of_a_moment(incident):
    traces = traces_of(incident)
    clock, fraction = incident.frozen_at.split(".")
    before = time.mktime(time.strptime(clock, "%Y-%m-%d %H:%M:%S")) + int(fraction) / 1000 - 0.5
    moment = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(before)) + f"{before % 1:.3f}"[1:]
    findings = json.loads(replayed(traces, "--until", moment, "--why", "--json"))["findings"]
    assert [(finding["cause"], finding["actors"]) for finding in findings] == [
        ("frozen", ["decode-0/rank-1"])
    ]
    room = json.loads(replayed(traces, "--until", moment, "--inspect", "front/room/2"))
    assert room["generating"]["leader"]["name"] == "decode-0/rank-0"
    (stream,) = json.loads(replayed(traces, "--until", moment, "--inspect", "front/gateway"))["requests"]
    assert stream["request"]["emitted"]["count"] >= 10
    assert "decode-0/rank-1/executor" in replayed(traces, "--until", "100000")


def test_one_request_can_be_followed(incident):
    text = replayed(traces_of(incident), "--request", incident.first.id)
    assert re.search(r"(?s)prefilling.*decode-0/rank-1/executor +KvLanded.*cause=length", text)


def test_the_export_for_perfetto_has_steps_stages_and_the_log(incident, tmp_path):
    replayed(traces_of(incident), "--perfetto", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = {(event["ph"], event["name"]) for event in events}
    assert {
        ("X", "prefill"),
        ("X", "decode"),
        ("b", incident.first.id),
        ("e", "handing_off"),
        ("i", "front is back"),
    } <= names


DAMAGES = {
    "checksum": lambda content: content[:2000] + bytes([content[2000] ^ 1]) + content[2001:],
    "damaged at byte": lambda content: content[:1000] + bytes(600) + content[1600:],
    "past the end": lambda content: content[:3001],
    "format 1": lambda content: b"",
}


@pytest.mark.parametrize("complaint", DAMAGES)
def test_a_damaged_trace_fails_and_says_where(incident, tmp_path, complaint):
    copy = shutil.copytree(traces_of(incident), tmp_path / "traces")
    file = min(copy.glob("*-front-1.trace"))
    file.write_bytes(DAMAGES[complaint](file.read_bytes()))
    result = run_baton("replay", copy)
    assert result.returncode == 1
    assert re.search(rf"{file.name} is damaged at byte \d+", result.stderr)
    assert complaint == "checksum" or complaint in result.stderr


def test_a_trace_keeps_to_its_size_and_replays_without_its_start(start_cluster, tmp_path):
    cluster = start_cluster(pair(), cluster={"trace_size": "2MB"})
    first = cluster.send(request(10, 2))
    first.finish()
    cluster.answer_together([request(100, 3000, seed) for seed in range(4)])
    cluster.stop()
    assert sum(file.stat().st_size for file in traces_of(cluster).iterdir()) <= 2e6
    assert "too old" in run_baton("replay", traces_of(cluster), "--request", first.id).stderr
    replayed(traces_of(cluster))
    assert "Frozen" not in replayed(traces_of(cluster), "--until", "0", "--why")
    too_early = run_baton("replay", traces_of(cluster), "--until", cluster.log()[:23], "--why")
    assert "whole only from" in too_early.stderr
    # Which process has kept three segments, so that one can be missing between two, depends on their timing.
    names = ("front", "coordinator", "decode-0")
    segments = {name: sorted(traces_of(cluster).glob(f"*-{name}*.trace")) for name in names}
    busiest = max(names, key=lambda name: len(segments[name]))
    segments[busiest][-2].unlink()
    assert f"lacks the segment of {busiest}" in run_baton("replay", traces_of(cluster)).stderr


def test_a_trace_folder_that_cannot_be_written_fails_no_request(tmp_path, model, cold):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/traces").touch()
    cluster = Cluster(write_config(tmp_path, model, mixed()))
    try:
        assert cluster.wait_until_started().answer(request(10, 2)) == cold(request(10, 2))
    finally:
        cluster.stop()
    assert "the trace has a gap" in cluster.log()


def test_what_if_sends_the_recorded_clients_through_other_limits(start_cluster, tmp_path, model):
    groups = pair(max_running_requests=1)
    cluster = start_cluster(groups, admission={"enabled": False})
    with frozen(cluster.pid("prefill-0/rank-0")):
        streams = [cluster.send(request(100, 2000, seed)) for seed in range(6)]
        wait_until(lambda: cluster.metrics()["baton_requests_received_total"] == 6)
    assert [len(stream.finish()) for stream in streams] == [2000] * 6
    cluster.stop()

    def outcome(**admission):
        config = write_config(tmp_path, model, groups, admission=admission)
        figures = json.loads(replayed(traces_of(cluster), "--with", config, "--json"))
        return [(figures[name]["recorded"], figures[name]["predicted"]) for name in ("completed", "refused")]

    assert outcome(enabled=False) == [(6, 6), (0, 0)]
    (_, completed), (_, refused) = outcome(max_queued_requests=1, max_wait="1h")
    assert refused > 0
    assert completed + refused == 6


def test_what_if_includes_the_requests_that_the_gateway_refused(start_cluster, tmp_path, model):
    groups = pair(max_running_requests=1)
    cluster = start_cluster(groups, admission={"max_queued_requests": 1})
    with frozen(cluster.pid("prefill-0/rank-0")):
        served = [cluster.send(request(100, 2000, seed)) for seed in range(2)]
        wait_until(lambda: cluster.metrics()['baton_requests_live{stage="queued"}'] == 1)
        for seed in range(2, 30):
            with pytest.raises(RefusedError):
                cluster.answer(request(100, 5, seed))
    assert [len(stream.finish()) for stream in served] == [2000] * 2
    cluster.stop()
    assert "cause=overloaded status=429" in cluster.log()
    config = write_config(tmp_path, model, groups, admission={"enabled": False})
    figures = json.loads(replayed(traces_of(cluster), "--with", config, "--json"))
    assert figures["completed"] == {"recorded": 2, "predicted": 30}
    assert figures["refused"] == {"recorded": 28, "predicted": 0}


def test_a_folder_without_a_trace_is_named(tmp_path):
    result = run_baton("replay", tmp_path)
    assert (result.returncode, result.stderr) == (1, f"baton: there is no trace in {tmp_path}\n")
