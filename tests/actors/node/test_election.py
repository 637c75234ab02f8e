"""Three front nodes and a real etcd. The coordinator's node fails, and streams on the others go on."""

import functools
import itertools
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cluster import run_baton, wait_until
from fleet import on
from streams import ENDLESS, request
from tiny_model import write_model

GROUPS = [on(node, role) for node in "abc" for role in ("prefill", "decode")]
BODIES = [request(100 + 50 * seed, 20, seed) for seed in range(4)]
# A busy test machine may cost a stream several attempts.
RECOVERY = {"max_attempts": 20}


def start(fleet, etcd, groups=GROUPS, **tables):
    """Returns the name of the node that coordinates, and then those of the others."""
    fleet.configure(groups, fronts="abc", cluster=etcd.keys, recovery=RECOVERY, **tables).start_all()
    first = wait_until(lambda: fleet.coordinator("a"))
    return first, *sorted(set("abc") - {first})


def start_with_b_elected(fleet, etcd, **tables):
    fleet.configure(GROUPS, fronts="abc", cluster=etcd.keys, **tables).start_all()
    while (elected := wait_until(lambda: fleet.coordinator("b"))) != "b":
        fleet.stop(elected)
        wait_for_successor(fleet, "b", to=elected)
        fleet.start(elected).wait_until_started()
    fleet.nodes["b"].wait_until_whole()
    return fleet.nodes["b"]


def wait_for_successor(fleet, asked, to):
    wait_until(lambda: fleet.coordinator(asked) not in (None, to), fleet.nodes[asked].log)


def assert_whole(fleet, cold):
    wait_until(lambda: len({fleet.coordinator(name) for name in fleet.nodes}) == 1)
    for node in fleet.nodes.values():
        node.wait_until_whole()
        assert node.answer_together(BODIES) == [cold(body) for body in BODIES]
    fleet.nodes["a"].wait_until_clean()


@pytest.fixture(scope="module")
def slow_model(tmp_path_factory):
    """Nobody can pause a stream during an election, and the usual model may finish it before that ends."""
    return write_model(tmp_path_factory.mktemp("slow"), layers=16)


@pytest.mark.parametrize("fault", ["killed", "frozen", "cut off", "cut off from the nodes"])
def test_streams_outlive_the_coordinators_node(secure_etcd, hosts, go_on_the_same, cold, slow_model, fault):
    first, second, third = start(hosts, secure_etcd, path=slow_model)
    streams = {
        name: [hosts.nodes[name].send(request(70, ENDLESS, seed)).read(3) for seed in range(2)]
        for name in (second, third)
    }
    ranks = {
        path: row["pid"] for path, row in hosts.nodes[second].actors().items() if path.endswith("rank-0")
    }
    if fault == "killed":
        hosts.network.unplug(first)
        hosts.kill(first)
    elif fault == "frozen":
        hosts.nodes[first].signal_all(signal.SIGSTOP)
    else:
        for other in (second, third, "e") if fault == "cut off" else (second, third):
            hosts.network.drop(first, other)
            hosts.network.drop(other, first)

    wait_for_successor(hosts, second, to=first)
    for name, own in streams.items():
        hosts.nodes[name].wait_for_log("a later epoch has begun|this node coordinates|no link to it")
        wait_until(lambda name=name: hosts.coordinator(name) not in (None, first))
        assert min(go_on_the_same(hosts.nodes[name], own, retried=all, path=slow_model)) > 1
    kept = {path: row["pid"] for path, row in hosts.nodes[second].actors().items() if path.endswith("rank-0")}
    assert len(kept) == 4 and kept.items() <= ranks.items()

    if fault == "killed":
        hosts.network.plug_in(first)
        hosts.start(first).wait_until_started()
    else:
        hosts.network.heal()
        hosts.nodes[first].signal_all(signal.SIGCONT)
        hosts.nodes[first].wait_for_log("this node no longer coordinates")
    assert_whole(hosts, functools.partial(cold, path=slow_model))


def test_every_node_is_restarted_in_turn_with_no_failed_request(etcd, fleet, cold):
    order = start(fleet, etcd)
    expected = [cold(body) for body in BODIES]
    in_rotation = set("abc")
    sending = threading.Lock()
    is_over = threading.Event()

    def ask_until_over(first_turn):
        """As a load balancer does, it leaves out a node that is about to stop."""
        for turn in itertools.count(first_turn):
            with sending:
                names = sorted(in_rotation)
                stream = fleet.nodes[names[turn % len(names)]].send(BODIES[turn % 4]).read(1)
            assert stream.finish() == expected[turn % 4]
            if is_over.is_set():
                return turn - first_turn

    with ThreadPoolExecutor(3) as pool:
        clients = [pool.submit(ask_until_over, turn) for turn in range(3)]
        try:
            for name in order:
                with sending:
                    in_rotation.remove(name)
                fleet.stop(name)
                fleet.start(name).wait_until_started()
                with sending:
                    in_rotation.add(name)
        finally:
            is_over.set()
        assert min(client.result() for client in clients) > 0
    assert_whole(fleet, cold)


def test_serving_goes_on_while_etcd_is_down(etcd, fleet, go_on_the_same, cold):
    first, second, third = start(fleet, etcd)
    etcd.close()
    node = fleet.nodes[second]
    wait_until(lambda: "election" in dict(node.causes()), node.log)
    stream = node.send(request(70, ENDLESS, seed=1)).read(3)
    node.kill("front/router")
    fleet.stop(third)
    fleet.start(third).wait_until_started()
    assert go_on_the_same(node, [stream], retried=all) > [1]
    assert fleet.coordinator(third) == first

    etcd.start()
    wait_until(lambda: "election" not in dict(node.causes()), node.log)
    assert_whole(fleet, cold)


def test_a_rebuilt_etcd_counts_after_a_reset(etcd, fleet, cold):
    for _ in range(10):
        etcd.control("put", "another key", "raises the revision")
    start(fleet, etcd)
    for name in "abc":
        fleet.stop(name)
    etcd.rebuild()
    for name in "abc":
        fleet.start(name)
    fleet.nodes["b"].wait_for_log("if etcd was rebuilt")
    assert "election" in dict(fleet.nodes["b"].causes())
    assert fleet.coordinator("b") is None
    fleet.nodes["b"].console("reset-epoch")
    for node in fleet.nodes.values():
        node.wait_until_started()
    assert_whole(fleet, cold)


def test_drains_and_limits_outlive_the_coordinators_node(etcd, fleet):
    first, second, third = start(fleet, etcd)
    fleet.nodes[second].console("drain decode-1")
    fleet.nodes[third].console("set max_queued_requests 7")
    fleet.nodes[second].wait_until_whole()
    fleet.kill(first)
    wait_for_successor(fleet, second, to=first)
    wait_until(lambda: fleet.nodes[second].health()[0] == 200)
    settings = fleet.nodes[second].console("inspect front/admission")["registry"]["settings"]
    assert (settings["drained_groups"], settings["limits"]["max_queued_requests"]) == (["decode-1"], 7)


def test_every_front_node_shows_the_whole_cluster(etcd, fleet, go_on_the_same):
    first, second, third = start(fleet, etcd)
    streams = {name: fleet.nodes[name].send(request(40, ENDLESS)).read(2) for name in "abc"}
    for node in fleet.nodes.values():
        assert {row["request"] for row in node.console("top")["requests"]} == {
            each.id for each in streams.values()
        }
        assert node.metrics()["baton_requests_received_total"] == 3
        assert node.metrics()[f'baton_coordinator{{node="{first}"}}'] == 1
    fleet.nodes[second].console(f"cancel {streams[third].id}")
    assert fleet.nodes[third].ending(streams[third])["cause"] == "cancelled"

    fleet.kill(first)
    wait_for_successor(fleet, second, to=first)
    node = fleet.nodes[second]
    wait_until(lambda: node.metrics().get("baton_requests_received_total") == 3, node.log)
    assert ("node_down", [first]) in node.causes()
    wait_until(lambda: node.metrics().get("baton_failovers_total") and node.health()[0] == 200)
    # A gateway counts the failover when it loses the coordinator, and submits the request again later.
    go_on_the_same(node, [streams[second]], retried=any)
    for stream in streams.values():
        stream.hang_up()

    stages = [stage["stage"] for stage in node.console(f"request {streams[second].id}")["stages"]]
    assert stages.count("queued") >= 2
    traces = fleet.folder / "state"
    assert "were reproduced" in run_baton("replay", traces).stdout
    # On a busy machine the coordinating node may lag at the traces' end, and then its workers are not known.
    wait_until(lambda: f"node {first} has not joined" in run_baton("replay", traces, "--why").stdout)


def test_console_names_mean_what_an_operator_expects(etcd, fleet):
    second = start_with_b_elected(fleet, etcd)
    assert fleet.nodes["a"].console("restart coordinator") == {"done": "coordinator@b restarts"}
    second.wait_for_log("coordinator is back")
    second.wait_until_whole()
    unclear = run_baton("console", fleet.config, "--node", "b", "-c", "restart front")
    assert "as in front@b or front@a" in unclear.stderr
    assert second.console("restart front@a") == {"done": "front restarts"}
    fleet.kill("c")
    second.wait_for_state("c", "lost")
    assert "decode-2" in second.console("drain decode-2")["done"]


def test_replay_takes_an_old_copy_of_the_coordinators_trace_for_no_freeze(etcd, fleet):
    start_with_b_elected(fleet, etcd, recovery={"watchdog": "2s"})
    fleet.nodes["a"].console("collect")
    time.sleep(3)
    replay = run_baton("replay", fleet.folder / "state/a/traces", "--why")
    assert replay.returncode == 0 and "Frozen" not in replay.stdout


def test_etcd_is_added_to_a_running_cluster(etcd, fleet, cold):
    fleet.configure(GROUPS[2:]).start_all()
    fleet.configure(GROUPS[2:], fronts="ab", cluster=etcd.keys)
    assert fleet.nodes["b"].console("nodes")
    for name in "abc":
        fleet.stop(name)
        fleet.start(name)
        fleet.nodes["a"].wait_until_started()
        fleet.wait_until_whole()
        assert fleet.nodes["a"].answer(BODIES[0]) == cold(BODIES[0])
    fleet.nodes["b"].wait_until_started()
    fleet.kill("a")
    wait_for_successor(fleet, "b", to="a")


def test_an_encrypted_key_is_named_and_asks_for_no_password(secure_etcd, hosts):
    encrypt = [
        "openssl",
        "pkey",
        "-in",
        "client.key",
        "-aes256",
        "-passout",
        "pass:word",
        "-out",
        "locked.key",
    ]
    subprocess.run(encrypt, cwd=secure_etcd.folder, check=True)
    keys = secure_etcd.keys | {"etcd_key": str(secure_etcd.folder / "locked.key")}
    node = hosts.configure([on("a", "mixed")], fronts="a", cluster=keys).start("a")
    node.wait_for_log("or the key is encrypted")
    assert "pass phrase" not in node.log()


def test_a_wrong_password_is_named(secure_etcd, hosts):
    password = secure_etcd.folder / "password"
    password.write_text("a guess")
    node = hosts.configure([on("a", "mixed")], fronts="a", cluster=secure_etcd.keys).start("a")
    node.wait_for_log("invalid user ID or password")
    assert "a guess" not in node.log()
    password.write_text("open sesame")
    node.wait_until_started()


def test_an_etcd_of_another_authority_is_not_trusted(secure_etcd, hosts):
    keys = secure_etcd.keys | {"etcd_ca_file": str(secure_etcd.folder / "client.pem")}
    node = hosts.configure([on("a", "mixed")], fronts="a", cluster=keys).start("a")
    node.wait_for_log("does not answer: SSL peer certificate")
    assert hosts.coordinator("a") is None
