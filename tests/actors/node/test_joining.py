"""Which nodes may join, in which order, and what the others are told."""

import json
import os
import select
import shlex
import shutil
import socket
import subprocess

import pytest
from cluster import fetch, run_baton, wait_until
from fleet import on
from paths import BATON
from planting import build_with_change
from streams import PATIENCE, RefusedError, request
from tiny_model import write_model

APART = [on("b", "prefill"), on("c", "decode", tp=2)]


@pytest.mark.parametrize("order", ["abc", "cba"])
def test_nodes_start_in_any_order(fleet, cold, order):
    fleet.configure(APART)
    for name in order:
        fleet.start(name).wait_for_log("waiting for node|joined the cluster")
    front = fleet.nodes["a"].wait_until_started()
    body = request(100, 12, seed=1)
    assert front.answer(body) == cold(body)
    assert [(row["node"], row["state"], row["groups"]) for row in front.console("nodes")] == [
        ("a", "front", ""),
        ("b", "joined", "prefill-0"),
        ("c", "joined", "decode-0"),
    ]
    front.wait_until_clean()


def test_nodes_with_the_same_pids_join(fleet, cold, tmp_path):
    """As in containers on the host's network."""
    unshare = ["unshare", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
        pytest.skip("only root can make pid namespaces")
    contained = tmp_path / "contained"
    contained.write_text(f'#!/bin/sh\nexec {shlex.join([*unshare, str(BATON)])} "$@"\n')
    contained.chmod(0o700)
    fleet.configure([on("a", "prefill"), on("b", "decode")])
    try:
        front, _ = [fleet.start(name, program=contained) for name in "ab"]
        assert front.wait_until_started().answer(request(100, 4)) == cold(request(100, 4))
        assert front.pid("node") == front.pid("node@b") == 1
    finally:
        for name in list(fleet.nodes):
            fleet.kill(name)


def test_the_front_says_which_node_it_waits_for(fleet):
    front = fleet.configure(APART).start("a")
    fleet.start("b").wait_for_log("joined the cluster of node a")
    wait_until(lambda: front.causes() == [("node_down", ["c"])], front.log)
    assert "node c has not joined" in front.console("why")["findings"][0]["what"]


def test_the_limits_of_a_request_are_those_of_the_workers(fleet):
    front = fleet.configure([on("b", "prefill", kv_tokens=256), on("c", "decode", kv_tokens=512)]).start_all()
    with pytest.raises(RefusedError, match="400: .* at most 256 tokens fit"):
        front.answer(request(300, 4))
    info = json.loads(fetch(front.port, "GET", "/server_info")[1])
    assert (info["max_req_input_len"], info["max_total_num_tokens"]) == (256, 512)


def test_a_node_whose_tokens_are_spelled_otherwise_is_refused(fleet, tmp_path):
    groups = [on("a", "mixed"), on("c", "mixed")]
    fleet.configure(groups).start("a").wait_for_log("serving")
    file = write_model(tmp_path / "other") / "tokenizer.json"
    tokenizer = json.loads(file.read_text())
    ids = tokenizer["model"]["vocab"]
    ids["a"], ids["b"] = ids["b"], ids["a"]
    file.write_text(json.dumps(tokenizer))
    fleet.configure(groups, file.parent).start("c")
    assert "the digest of the tokenizer's vocabulary is" in fleet.last_words("c")


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"model": {"kv_dtype": "f32"}}, "model.kv_dtype is f32 on node c, but bf16 on node a"),
        ({"model": {"quantization": "int8"}}, "model.quantization is int8 on node c, but none on node a"),
        ({"model": {"context_length": 512}}, "model.context_length is 512 on node c, but 32768 on node a"),
        ({"cluster": {"kv_transport": "ucx"}}, "cluster.kv_transport is ucx on node c, but tls on node a"),
        ({"weights": {"seed": 1}}, "the digest of the model's weights is"),
        ({"weights": {"layers": 1}}, "the digest of the model's config.json is"),
    ],
)
def test_a_node_that_differs_is_refused_by_field(fleet, tmp_path, change, complaint):
    front = fleet.configure([on("a", "mixed"), on("c", "mixed")]).start("a")
    front.wait_for_log("serving")
    path = write_model(tmp_path / "other", **change["weights"]) if "weights" in change else None
    tables = {name: change.get(name, {}) for name in ("model", "cluster")}
    fleet.configure([on("a", "mixed"), on("c", "mixed")], path, **tables).start("c")
    assert complaint in fleet.last_words("c")
    assert complaint in front.console("why")["findings"][0]["what"]
    assert front.states()["c"] == "refused"


def test_a_copy_of_the_model_that_was_saved_otherwise_may_join(fleet, model, tmp_path):
    fleet.configure([on("b", "mixed")]).start("a").wait_for_log("waiting for node b")
    copy = shutil.copytree(model, tmp_path / "copy")
    settings = json.loads((copy / "config.json").read_text()) | {"transformers_version": "9.9"}
    (copy / "config.json").write_text(json.dumps(settings, indent=4, sort_keys=True))
    fleet.configure([on("b", "mixed")], copy).start("b")
    assert len(fleet.nodes["a"].wait_until_started().answer(request(10, 3))) == 3


def test_a_node_with_other_numerics_joins_and_the_console_says_so(fleet, tmp_path):
    later = build_with_change("kernels/cpu/device.cpp", "name, kernel_version)", "name, 999)", tmp_path)
    front = fleet.configure([on("a", "mixed")]).start_all()
    assert front.console("why")["numerics"] == ""
    assert front.metrics()["baton_same_bits"] == 1
    body = request(200, 2)
    front.answer(body)

    fleet.configure([on("a", "mixed"), on("b", "mixed")]).start("b", program=later)
    fleet.wait_until_whole()
    for command in ("why", "nodes"):
        said = run_baton("console", fleet.config, "-c", command).stdout
        assert "Same bits does not hold" in said
        assert "-999 on mixed-1" in said
    assert front.metrics()["baton_same_bits"] == 0
    front.answer(body)
    assert front.cached_tokens()["device"] == 0

    unseen = request(200, 2, seed=2)
    front.console("drain b")
    front.answer(unseen)
    fleet.stop("b")
    front.answer(unseen)
    assert front.cached_tokens()["device"] == 0, "it may have come from the other numerics"
    front.answer(body)
    assert front.cached_tokens()["device"] == 192


def test_a_group_cannot_be_on_two_nodes(fleet):
    fleet.configure([on("b", "mixed")]).start_all()
    fleet.configure([on("c", "mixed"), on("b", "mixed")]).start("c")
    assert "mixed-0 is on node b already" in fleet.last_words("c")
    fleet.nodes["a"].wait_until_whole()


def test_a_worker_is_ready_only_once_the_front_has_its_groups(fleet):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("")
        variables = {"NOTIFY_SOCKET": "@" + manager.getsockname()[1:].decode()}
        worker = fleet.configure([on("b", "mixed")]).start("b", env=os.environ | variables)
        worker.wait_for_log("waiting for node a")
        wait_until(lambda: worker.actors()["mixed-0"]["state"] == "running")
        assert not select.select([manager], [], [], 0.5)[0]
        fleet.start("a")
        manager.settimeout(PATIENCE)
        assert manager.recv(64) == b"READY=1"
        assert worker.console("audit")["ok"]


def test_up_says_what_it_lacks(fleet):
    config = fleet.configure(APART).config
    assert "say which node this is with --node NAME; the nodes are a, b, c" in run_baton("up", config).stderr
    assert 'no [[node]] is named "z"' in run_baton("up", config, env={"BATON_NODE": "z"}).stderr
    (config.parent / "tls/b.pem").write_text("not a certificate")
    assert "b.pem" in run_baton("up", config, "--node", "b").stderr
    (config.parent / "tls/b.pem").unlink()
    assert (
        "node b has no certificate: make them with `baton certs"
        in run_baton("up", config, "--node", "b").stderr
    )


def test_a_name_that_other_hosts_could_not_reach_is_refused(fleet):
    config = fleet.configure([on("a", "mixed")]).config
    config.write_text(config.read_text().replace(fleet.network.address("a"), "0x7f000001"))
    assert (
        "is 127.0.0.1 here, where other hosts cannot reach it"
        in run_baton("up", config, "--node", "a").stderr
    )


def test_a_service_manager_can_hand_over_the_certificate(fleet, tmp_path):
    fleet.configure([on("b", "mixed")])
    moved = (tmp_path / "tls/b.pem").rename(tmp_path / "credential")
    fleet.start("b", env=os.environ | {"BATON_CERTIFICATE": str(moved)})
    assert fleet.start("a").wait_until_started().states()["b"] == "joined"


def test_check_plans_each_node(fleet):
    config = fleet.configure(APART).config
    _, front, prefill, decode = run_baton("check", config).stdout.split("\nnode ")
    assert "the front alone" in front
    assert ("prefill-0" in prefill, "decode-0" in prefill, "decode-0" in decode) == (True, False, True)
    assert "prefill-0" not in run_baton("check", config, "--node", "c").stdout
