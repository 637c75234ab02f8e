"""An imported cluster has the hosts that SGLang's had."""

import random
import re
from contextlib import ExitStack

import pytest
from cluster import Cluster, run_baton
from importing import DECODE, PREFILL, ROUTER, SERVER, Imported, imported, refusal
from paths import ROOT
from streams import request

A, B, C = "10.0.0.1", "10.0.0.2", "10.0.0.3"
APART = {A: ["prefill"], B: ["decode"]}
ANY_ROLE = f"{SERVER} --disaggregation-mode"


def router(prefill, decode):
    """A host without a port has 30000."""
    flags = [("--prefill", host) for host in prefill.split()] + [
        ("--decode", host) for host in decode.split()
    ]
    urls = (f"{flag} http://{host}{'' if ':' in host else ':30000'}" for flag, host in flags)
    return f"{ROUTER} --pd-disaggregation {' '.join(urls)}"


CLUSTERS = {
    "the router's URLs": ([PREFILL, DECODE, router(A, B)], APART),
    "--host": ([f"{PREFILL} --host {A}", f"{DECODE} --host {B}"], APART),
    "ssh": ([f"ssh me@{A} '{PREFILL}'", f"ssh {B} docker run image {DECODE}"], APART),
    "ssh's aliases": ([f"ssh p {PREFILL}", f"ssh d {DECODE}", f"ssh p {router(A, B)}"], APART),
    "ssh sessions": ([f"ssh {A}", PREFILL, "exit", f"ssh {B}", DECODE], APART),
    "docker's hosts": (
        [f"docker -H ssh://me@{A} run i {PREFILL}", f"docker run -p {B}:1:30000 i {DECODE}"],
        APART,
    ),
    "--dist-init-addr": ([f"{PREFILL} --dist-init-addr {A}:5000", DECODE, router("localhost", B)], APART),
    "prompts": ([f"me@p:~$ {PREFILL}", f"[me@d srv]$ {DECODE}"], {"p": ["prefill"], "d": ["decode"]}),
    "srun": (
        [f"srun -N1 -w gpu01 {PREFILL}", f"srun --nodelist=gpu[02-03] bash -c '{DECODE}'"],
        {"gpu01": ["prefill"], "gpu02": ["decode"], "gpu03": ["decode"]},
    ),
    "pdsh": ([f"pdsh -w {A},{B} '{SERVER}'"], {A: ["mixed"], B: ["mixed"]}),
    "--worker-urls": (
        [SERVER, f"{ROUTER} --worker-urls http://a http://b"],
        {"a": ["mixed"], "b": ["mixed"]},
    ),
    "one command on two hosts": (
        [PREFILL, DECODE, router(f"{A} {C}", B)],
        {A: ["prefill"], C: ["prefill"], B: ["decode"]},
    ),
    "two workers a host": (
        [
            f"{PREFILL} --port 1",
            f"{PREFILL} --port 2 --base-gpu-id 1",
            DECODE,
            router(f"{A}:1 {A}:2 {B}:1 {B}:2", C),
        ],
        {A: ["prefill"] * 2, B: ["prefill"] * 2, C: ["decode"]},
    ),
    "a loop over hosts": (
        [
            f"HOSTS=({A} {B}); URLS=()",
            f'for h in "${{HOSTS[@]}}"; do ssh $h "{SERVER}" & URLS+=(http://$h:30000); done',
            f'{ROUTER} --worker-urls "${{URLS[@]}}"',
        ],
        {A: ["mixed"], B: ["mixed"]},
    ),
    "the router binds a host of its own": ([PREFILL, DECODE, f"{router(A, B)} --host {C}"], {C: []} | APART),
    "the router is started on one": (
        [f"ssh {A} {PREFILL}", f"ssh {B} {DECODE}", f"ssh {C} {router(A, B)}"],
        {C: []} | APART,
    ),
    "the router is with decode": (
        [PREFILL, DECODE, f"{router(A, 'localhost')} --host {B}"],
        {B: ["decode"], A: ["prefill"]},
    ),
    "decode and the router are local": (
        [f"ssh {A} {PREFILL}", DECODE, router(A, B)],
        {B: ["decode"], A: ["prefill"]},
    ),
    "a short name and a long one": (
        [f"ssh p {PREFILL}", f"ssh d {DECODE}", f"ssh D {router('p.site', 'd.site')}"],
        {"d.site": ["decode"], "p.site": ["prefill"]},
    ),
    "a function": ([f'go() {{ ssh "$1" "{ANY_ROLE} $2"; }}', f"go {A} prefill", f"go {B} decode"], APART),
    "a role in an argument": ([f"{ANY_ROLE} $1 --host $(hostname -i)", router(A, B)], APART),
    "a role with a default": ([f"ROLE=${{1:-prefill}}; {ANY_ROLE} $ROLE", router(A, B)], APART),
    "a case for each role": (
        [
            f'case "${{1:-}}" in\n p | prefill) {PREFILL};;\n decode) {DECODE};;\n '
            f"router) {router(A, B)};;\n *) exit 2;;\nesac"
        ],
        APART,
    ),
    "a role that picks the flags": (
        [
            f'if [ "$ROLE" = router ]; then exec {router(f"{A}:1", f"{B}:2")}',
            'elif [ "$ROLE" = p ]; then MODE=prefill PORT=1',
            'elif [ "$ROLE" = d ]; then MODE=decode PORT=2',
            "else echo usage; exit 1; fi",
            f"{ANY_ROLE} $MODE --port $PORT",
        ],
        APART,
    ),
    "a main function": (
        [f'main() {{ case $1 in p) {PREFILL};; d) {DECODE};; esac; }}; main "$@"', router(A, B)],
        APART,
    ),
    "a role in an option": (
        [
            'ROLE=""; while [ $# -gt 0 ]; do case $1 in --role) ROLE=$2; shift 2;; esac; done',
            f"{ANY_ROLE} $ROLE",
            router(A, B),
        ],
        APART,
    ),
    "two URLs after one flag": (
        [PREFILL, DECODE, f"{ROUTER} --prefill http://{A} --decode http://{B} http://{C}"],
        APART | {C: ["decode"]},
    ),
    "a case for each host": (
        [f"case $(hostname) in a | b) {PREFILL};; c) {DECODE};; esac"],
        {"a": ["prefill"], "b": ["prefill"], "c": ["decode"]},
    ),
    "a branch that the router does not name": (
        [f"if [ -f pd ]; then {PREFILL}; {DECODE}; {router(A, B)}; else {SERVER}; fi"],
        APART,
    ),
}

ON_ONE_HOST = {
    "loopback": [PREFILL, f"{DECODE} --port 1", router("127.0.0.1", "localhost:1")],
    "one address": [PREFILL, f"{DECODE} --port 1", f"{router(A, f'{A}:1')} --host {A}"],
    "one unknown address": [
        "IP=$(hostname -i)",
        f"{PREFILL} --host $IP",
        f"{DECODE} --host $IP --port 1",
        router("$IP", "$IP:1"),
    ],
    "one ssh host with two addresses": [
        f"ssh h {PREFILL} --host {A}",
        f"ssh h {DECODE} --host {B}",
        router(A, B),
    ],
    "the router binds that address": [PREFILL, DECODE, f"ssh h {router('$IP', '$IP:1')} --host $IP"],
    "containers": [f"docker run --name p i {PREFILL}", f"docker run --name d i {DECODE}", router("p", "d")],
    "containers' prompts": [
        f"root@3f2a:/# {PREFILL}",
        f"root@9c1b:/# {DECODE} --port 1",
        router("0.0.0.0", "0.0.0.0:1"),
    ],
    "ssh with another job": [PREFILL, "ssh h < setup.sh", "ssh -fN -L 1:a:1 h", f"{DECODE} --port 1"],
    "one server binds": [f"{PREFILL} --host {A}", f"{DECODE} --host 0.0.0.0 --port 1"],
}


@pytest.mark.parametrize(("lines", "placement"), CLUSTERS.values(), ids=CLUSTERS)
def test_each_host_is_a_node(lines, placement):
    assert list(imported(*lines).placement.items()) == list(placement.items())


@pytest.mark.parametrize("lines", ON_ONE_HOST.values(), ids=ON_ONE_HOST)
def test_one_host_needs_no_node(lines):
    assert imported(*lines).placement == {None: ["prefill", "decode"]}


def test_each_host_has_its_own_gpus():
    result = imported(
        "export CUDA_VISIBLE_DEVICES=0,1", f"{PREFILL} --tp 2", f"{DECODE} --tp 2", router(A, B)
    )
    assert result.config["node"] == [{"name": "host-1", "host": A}, {"name": "host-2", "host": B}]
    assert result.groups == [
        {"role": "prefill", "node": "host-1", "tp": 2, "gpus": [0, 1]},
        {"role": "decode", "node": "host-2", "tp": 2, "gpus": [0, 1]},
    ]


def test_a_url_finds_its_command_by_host_and_port():
    result = imported(
        f"ssh b {PREFILL} --tp 2",
        f"{PREFILL} --tp 4 --port 7",
        f"{PREFILL} --tp 8",
        DECODE,
        router("a b c:7", "d"),
    )
    assert {group["node"]: group["tp"] for group in result.groups} == {"a": 8, "b": 2, "c": 4, "d": 1}


@pytest.mark.parametrize("order", [1, -1])
def test_one_script_is_run_by_another(tmp_path, order):
    files = [tmp_path / "serve.sh", tmp_path / "cluster.sh"]
    files[0].write_text(f'#!/bin/bash\nexec {ANY_ROLE} "$1" --tp "${{2:-1}}"')
    files[1].write_text(f"ssh {A} bash /srv/serve.sh prefill 4\nssh {B} 'bash -s decode' < serve.sh")
    result = Imported(*files[::order])
    assert result.placement == APART
    assert [group["tp"] for group in result.groups] == [4, 1]


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ([PREFILL, DECODE, router("localhost", B)], "no command has its address"),
        ([PREFILL, DECODE, router("$PREFILL_IP", B)], "it was $PREFILL_IP"),
        ([PREFILL, DECODE, router("[fd00::1]:30000", B)], "it was fd00::1"),
        (
            ["N=($(scontrol show hostnames))", f"srun -w ${{N[0]}} {PREFILL}", f"srun -w {B} {DECODE}"],
            "it was ${N[0]}",
        ),
    ],
)
def test_an_address_that_is_not_in_the_text_is_left_to_fill_in(lines, said):
    result = imported(*lines)
    assert result.placement == {"host-1.invalid": ["prefill"], B: ["decode"]}
    assert f"fill in the host of node host-1, as an IPv4 address or a name: {said}" in result.notes


@pytest.mark.parametrize("rank", ["0", "1", "$SLURM_PROCID"])
def test_a_server_that_spans_hosts_is_refused(rank):
    error = refusal(f"{PREFILL}\n{DECODE} --tp 16 --nnodes 2 --node-rank {rank}")
    assert "stdin:2: --nnodes is 2, so this decode server spans hosts" in error


def test_each_host_keeps_the_size_of_its_host_cache():
    cache = "--enable-hierarchical-cache --hicache-size"
    result = imported(
        f"{PREFILL} --tp 4 {cache} 75", f"{PREFILL} --port 1 {cache} 10", DECODE, router("a b c:1", "d")
    )
    assert result.config["hicache"] == {"host_size": "300GB"}
    sizes = {node["name"]: node.get("host_size") for node in result.config["node"]}
    assert sizes == {"a": None, "b": None, "c": "10GB", "d": "0B"}


def test_a_ratio_multiplies_the_pools_of_one_host(tmp_path):
    hardware = ("--gpu-memory", "80GB", "--model", ROOT / "config/shapes/llama-3.1-8b")
    lines = [f"{PREFILL} --enable-hierarchical-cache", DECODE, router(f"{A} {C}", B)]
    result = Imported(*hardware, text="\n".join(lines))
    (tmp_path / "cluster.toml").write_text(result.text)
    plan = run_baton("check", tmp_path / "cluster.toml", *hardware)
    pool = float(re.search(r"prefill-0 +1 +\d+ +([\d.]+) GiB", plan.stdout)[1]) * 2**30
    host = float(result.config["hicache"]["host_size"].removesuffix("GB")) * 1e9
    assert host == pytest.approx(2 * pool, abs=0.16e9)  # Both are rounded to a tenth.


def test_an_imported_cluster_serves_from_two_nodes(tmp_path, model, cold):
    """The front is with decode, which has no host cache. Prefill's stored pages are still found."""
    site = f"127.{random.SystemRandom().randint(1, 254)}.{random.SystemRandom().randint(1, 254)}"
    server = f"sglang serve {model} --device cpu --max-total-tokens 1k --disaggregation-mode"
    result = imported(
        f"ssh p {server} prefill --enable-hicache --hicache-size 0.01 --hicache-storage-backend file",
        f"ssh d {server} decode",
        f"ssh d {router(f'{site}.1', f'{site}.2')} --host 127.0.0.1 --port 0",
    )
    config = tmp_path / "cluster.toml"
    config.write_text(result.text.replace("[hicache]", '[hicache]\npatience = "1m"\nmax_storage_wait = "1m"'))
    assert run_baton("certs", config).returncode == 0
    body = request(321, 1)
    for stored_tokens in (0, 320):
        with ExitStack() as stack:
            front, worker = (Cluster(config, node=name) for name in "dp")
            stack.callback(worker.stop)
            stack.callback(front.stop)
            front.wait_until_started()
            assert {"decode-0", "prefill-0", "hicache@p"} <= front.actors().keys()
            assert "hicache" not in front.actors()
            assert front.answer(body) == cold(body)
            assert front.cached_tokens() == {"device": 0, "host": 0, "storage": stored_tokens}
            front.wait_until_clean()
    assert any((tmp_path / "hicache").iterdir())
