"""Where KV travels, and who else could see it."""

import re
import socket
import subprocess
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from cluster import pair, processes_of_session, wait_until
from fleet import on
from streams import request
from ucx_versions import UCX_VERSIONS, use_ucx

ETH_P_ALL = 3
SO_RCVBUFFORCE = 33


def test_one_host_shares_nothing_that_another_user_could_open(start_cluster, cold, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "eth0")
    cluster = start_cluster(pair(2, 2))
    assert cluster.answer(request(100, 4)) == cold(request(100, 4))
    pids = set(processes_of_session(cluster.process.pid))

    rows = subprocess.check_output(["ss", "-Hxanp"], text=True).splitlines()
    own = [row.split()[4] for row in rows if pids & {int(pid) for pid in re.findall(r"pid=(\d+)", row)}]
    assert any(name.endswith(".kv") for name in own)
    assert [name for name in own if name.startswith("@")] == []
    (sockets,) = cluster.config.parent.rglob("sockets")
    assert sockets.stat().st_mode & 0o777 == 0o700

    rank = Path(f"/proc/{cluster.pid('decode-0/rank-1')}")
    mappings = [line.split() for line in (rank / "maps").read_text().splitlines()]
    shared = {words[5] for words in mappings if words[1] == "rw-s"}
    assert "/memfd:baton-collective" in shared
    assert [name for name in shared if not name.startswith(("/memfd:", str(sockets.parent)))] == []
    assert {"NCCL_RAS_ENABLE=0", "NCCL_SOCKET_IFNAME=lo"} <= set((rank / "environ").read_text().split("\0"))

    cluster.kill("decode-0/rank-0")
    wait_until(lambda: not list(sockets.glob("decode-0.rank-?.1*")), cluster.log)


@contextmanager
def overheard(network):
    """Fills in the TCP packets that crossed the test's own switch, by source and target."""
    packets = defaultdict(bytes)
    with network.switch.entered():
        tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(ETH_P_ALL))
    with tap:
        tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        yield packets
        with suppress(BlockingIOError):
            while packet := tap.recv(1 << 17, socket.MSG_DONTWAIT):
                if packet[0] >> 4 == 4 and packet[9] == socket.IPPROTO_TCP:
                    packets[socket.inet_ntoa(packet[12:16]), socket.inet_ntoa(packet[16:20])] += packet


def put_another_address_first(network, host, label):
    address = network.address(host)
    network.hosts[host].run("ip address flush dev eth0")
    network.hosts[host].run(f"ip address add 10.77.0.{ord(host) + 100}/24 dev eth0")
    network.hosts[host].run(f"ip address add {address}/24 dev eth0 label {label}")


@pytest.mark.parametrize(("transport", "ucx"), [("tls", "newest"), *(("ucx", each) for each in UCX_VERSIONS)])
def test_kv_uses_the_address_of_its_node_and_is_encrypted_unless_ucx_is_chosen(
    hosts, cold, monkeypatch, transport, ucx
):
    body = request(1000, 4)
    expected = cold(body)
    library = use_ucx(ucx, monkeypatch)
    put_another_address_first(hosts.network, "b", "eth0")
    put_another_address_first(hosts.network, "c", "eth0:1")
    groups = [on("b", "prefill"), on("c", "decode", tp=2)]
    front = hosts.configure(groups, cluster={"kv_transport": transport}).start_all()
    assert library in Path(f"/proc/{front.pid('prefill-0/rank-0')}/maps").read_text()
    with overheard(hosts.network) as packets:
        stream = front.send(body)
        assert stream.finish() == expected
    assert front.ending(stream)["attempts"] == "1"
    front.wait_until_clean()

    a, b, c = map(hosts.network.address, "abc")
    assert {address for ends in packets for address in ends} == {a, b, c}
    assert len(packets[b, c]) > 100 * len(body["prompt"])
    # Each message of KV starts with a header that names its sender.
    assert (b"prefill-0/rank-0" in packets[b, c]) == (transport == "ucx")


def test_a_hand_off_between_nodes_outlasts_the_deaths_of_both_its_ranks(fleet, cold):
    front = fleet.configure([on("a", "prefill"), on("b", "decode")]).start_all()
    relay = Path(f"/proc/{fleet.nodes['b'].process.pid}")
    for seed, victim in enumerate(["decode-0", "prefill-0"]):
        body = request(300, 4, seed)
        assert front.answer(body) == cold(body)
        front.kill(f"{victim}/rank-0")
        wait_until(lambda victim=victim: victim in front.restarts(), front.log)
        wait_until(lambda: "baton-kv" not in (relay / "maps").read_text())
        fleet.wait_until_whole()
    assert front.answer(request(300, 4, 2)) == cold(request(300, 4, 2))
    front.wait_until_clean()
