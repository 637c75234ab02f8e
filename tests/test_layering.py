"""The source's folders use each other in one direction only, so they have no cycle."""

import re
from pathlib import PurePosixPath

import pytest
from paths import ROOT

# The parts of each folder, from the bottom up. A part may include only itself and the parts before it.
# "." is the files that lie in the folder itself. Every folder with subfolders of source needs a row.
LAYERS = {
    ".": "messages config kernels model actors",
    "messages": ". pch",
    "kernels": "ops . reference cpu dummy check transport cuda",
    "kernels/cpu": "scalar simd .",
    "model": "spec sampling cache weights config forward speculation text hub",
    "model/config": "families .",
    "model/forward": "step layers heads .",
    "model/text": ". tokenizer template grammar reply",
    "model/text/template": "jinja .",
    "model/text/grammar": "schema .",
    "actors": "protocol runtime hicache rank front node observe sim cli",
    "actors/rank": "executor .",
    "actors/front": "admission room router gateway",
    "actors/front/gateway": "http otel tokenize translate store api .",
    "actors/node": "plan supervisor membership",
    "actors/observe": "console . trace monitor",
    "actors/cli": "client chat bench verify import selftest console serve .",
}

# Narrower than the order above: each of these may include no other top-level folder than those named.
ONLY_USES = {"messages": set(), "config": set(), "kernels": set(), "model": {"kernels"}}


def includes():
    """Each source file, with each header that it includes."""
    for folder in LAYERS["."].split():
        for file in sorted((ROOT / folder).rglob("*")):
            if file.suffix in (".cpp", ".hpp", ".cu", ".cuh"):
                for header in re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', file.read_text(), re.MULTILINE):
                    yield str(file.relative_to(ROOT)), header


def parts_of(file):
    """Each folder that the file is in, from the outermost, with the part of that folder that has the file."""
    names = [*PurePosixPath(file).parent.parts, "."]
    return [("/".join(names[:depth]) or ".", name) for depth, name in enumerate(names)]


def brings_caf(header):
    own_header = ROOT / header
    return header.startswith("caf/") or (own_header.is_file() and "<caf/" in own_header.read_text())


def fault_in(file, header):
    user, used = file.split("/")[0], header.split("/")[0]
    if brings_caf(header) and not file.startswith("actors/runtime/"):
        return "only actors/runtime includes CAF"
    if used in ("tests", "benchmarks") or ".." in header:
        return "that is no part of the source"
    if header.startswith("kernels/reference/") and not file.startswith("kernels/reference/"):
        return "a kernel that used its reference would be tested against itself"
    if used not in LAYERS["."].split():
        return None
    if user != used and user in ONLY_USES and used not in ONLY_USES[user]:
        return f"{user} may not use {used}"
    for (folder, own), (_, other) in zip(parts_of(file), parts_of(header), strict=False):
        if own == other:
            continue
        order = LAYERS.get(folder, "").split()
        if own not in order or other not in order:
            return f"LAYERS does not say whether {own} or {other} comes first in {folder}"
        return f"{other} comes after {own} in {folder}" if order.index(other) > order.index(own) else None
    return None


def test_no_include_points_upward():
    found = list(includes())
    assert ("actors/front/router/router.cpp", "actors/front/router/router.hpp") in found
    assert [
        f"{file} includes {header}: {fault}" for file, header in found if (fault := fault_in(file, header))
    ] == []


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("actors/rank/leader.cpp", "actors/front/room/room.hpp"),
        ("actors/front/gateway/http/keys.cpp", "actors/front/gateway/api/routes.hpp"),
        ("actors/observe/console/console.cpp", "actors/observe/actor_registry.hpp"),
        ("actors/new/thing.cpp", "actors/protocol/time.hpp"),
        ("actors/rank/leader.cpp", "caf/all.hpp"),
        ("kernels/reference/device.cpp", "kernels/cpu/scalar/scalar.hpp"),
        ("actors/cli/up.cpp", "actors/runtime/links.hpp"),
        ("actors/sim/new/thing.cpp", "actors/sim/clock.hpp"),
        ("kernels/cpu/device.cpp", "kernels/reference/moe.hpp"),
        ("model/spec/spec.cpp", "config/config.hpp"),
        ("config/config.cpp", "messages/ids.hpp"),
    ],
)
def test_a_wrong_include_is_found(file, header):
    assert fault_in(file, header)
