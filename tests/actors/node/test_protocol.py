"""Hosts are upgraded one at a time, so the protocol only grows.

protocol.txt lists what other builds rely on. BATON_EXTEND_PROTOCOL=1 adds to it, and nothing ever removes.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

from fleet import on
from paths import ROOT
from planting import build_with_change
from streams import request

PROMISED = Path(__file__).with_name("protocol.txt")
# A process's launch and a core's state never reach another build, and etcd's API is not ours.
PRIVATE = {"launch.proto", "state.proto", "cache_state.proto", "etcd.proto"}


def descriptors(folder):
    files = [
        f"messages/{file.name}" for file in (folder / "messages").glob("*.proto") if file.name not in PRIVATE
    ]
    wire = subprocess.check_output(["protoc", "--descriptor_set_out=/dev/stdout", *files], cwd=folder)
    decode = ["protoc", "--decode=google.protobuf.FileDescriptorSet", "google/protobuf/descriptor.proto"]
    return subprocess.check_output(decode, input=wire).decode()


def protocol(folder):
    """A line for each message, field and value, with all that decides how it travels."""
    lines = set()
    open_blocks = []
    for line in map(str.strip, descriptors(folder).splitlines()):
        if line.endswith("{"):
            open_blocks.append({"kind": line.split()[0]})
        elif line == "}":
            block = open_blocks.pop()
            scope = ".".join(outer["name"] for outer in open_blocks[1:])
            if block["kind"] == "message_type":
                lines.add(block["name"])
            if "number" in block:
                repeats = "repeated " if block.get("label") == "LABEL_REPEATED" else ""
                kind = re.sub(
                    r"^TYPE_|^\.baton\.msg\.", "", block.get("type_name") or block.get("type", block["name"])
                )
                lines.add(f"{scope} {block['number']} {repeats}{kind}")
        else:
            key, _, value = line.partition(": ")
            open_blocks[-1][key] = value.strip('"')
    return lines


def test_the_protocol_only_grows():
    promised = set(PROMISED.read_text().splitlines())
    current = protocol(ROOT)
    if os.environ.get("BATON_EXTEND_PROTOCOL"):
        promised |= current
        PROMISED.write_text("".join(f"{line}\n" for line in sorted(promised)))
    assert promised - current == set(), "hosts of an earlier build still use these"
    assert current - promised == set(), "run this test with BATON_EXTEND_PROTOCOL=1"


def test_a_change_of_type_shows(tmp_path):
    copy = shutil.copytree(ROOT / "messages", tmp_path / "messages") / "base.proto"
    copy.write_text(copy.read_text().replace("fixed64 boot", "uint64 boot"))
    assert protocol(ROOT) - protocol(tmp_path) == {"Process 2 FIXED64"}


def test_a_node_ignores_messages_and_facts_of_a_later_build(fleet, tmp_path, cold):
    right = "  *join.mutable_card() = card_;\n"
    later = """
        join.mutable_card()->add_facts()->set_name("a later fact");
        join.GetReflection()->MutableUnknownFields(&join)->AddVarint(1000, 1);
        context.forward(roster(state_.followed()).address, std::make_shared<msg::UplinkState>());
        context.forward(archive(state_.followed()).address, std::make_shared<msg::Joined>());
    """
    program = build_with_change("actors/node/membership/uplink.cpp", right, right + later, tmp_path)
    fleet.configure([on("a", "prefill"), on("b", "decode")]).start("b", program=program)
    front = fleet.start("a").wait_until_started()
    assert front.answer(request(50, 5)) == cold(request(50, 5))
    for path, kind in (("roster", "UplinkState"), ("node/archive", "Joined")):
        front.wait_for_log(
            f'warning.*dropped a message that "{path}" cannot take, of type "baton.msg.{kind}"'
        )
    dropped = {name: count for name, count in front.metrics().items() if "_dropped_" in name}
    assert dropped.pop('baton_messages_dropped_total{process="node"}') >= 2
    assert set(dropped.values()) == {0}
    capabilities = [row["capabilities"] for row in front.console("nodes")]
    assert capabilities[0] == capabilities[1]
    assert re.fullmatch(r"grammar/\d+ kv/tls-\d+ reasoning-budget/1", capabilities[0])
