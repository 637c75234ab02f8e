"""Builds a baton in which one file of a library is changed.

The changed objects stay in the build folder, where ninja compiles one again only if its inputs have changed.
"""

import fcntl
import hashlib
import json
import shlex
import subprocess

from paths import BUILD, ROOT

PLANTED = BUILD / "planted"

# These headers take most of the time to compile a core.
PRECOMPILED = """\
#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "actors/protocol/addresses.hpp"
#include "actors/runtime/context.hpp"
#include "config/config.hpp"
#include "messages/cache_state.pb.h"
#include "messages/state.pb.h"
"""

RULES = """\
builddir = planted
rule compile
  command = $flags -w -O0 -MD -MF $out.d -c $in -o $out
  depfile = $out.d
build planted/cores.hpp.gch: compile planted/cores.hpp
  flags = {core_flags}
build planted/{name}.o: compile planted/{name}.cpp | planted/cores.hpp.gch
  flags = {flags} -include planted/cores.hpp
"""


def flags_for(original):
    """Those of the unity file that includes it, with the compiler's name."""
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    name = f"/{original.relative_to(ROOT)}>"
    (command,) = [entry["command"] for entry in commands if name in (BUILD / entry["file"]).read_text()]
    words = shlex.split(command)
    return shlex.join(word for word in words[: words.index("-MD")] if word != "ccache")


def write_if_changed(file, text):
    if not file.exists() or file.read_text() != text:
        file.write_text(text)


def compile_changed(original, right, wrong):
    name = hashlib.sha256(f"{original}{right}{wrong}".encode()).hexdigest()[:16]
    core_flags = flags_for(ROOT / "actors/front/room/room.cpp")
    PLANTED.mkdir(exist_ok=True)
    with (PLANTED / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        write_if_changed(PLANTED / "cores.hpp", PRECOMPILED)
        write_if_changed(PLANTED / f"{name}.cpp", original.read_text().replace(right, wrong))
        rules = RULES.format(name=name, flags=flags_for(original), core_flags=core_flags)
        (PLANTED / "build.ninja").write_text(rules)
        subprocess.run(["ninja", "-f", PLANTED / "build.ninja"], cwd=BUILD, check=True)
    return PLANTED / f"{name}.o"


def link_with(replacement, program):
    """The replacement comes first, so its functions take the place of those in the library."""
    listing = subprocess.check_output(["ninja", "-t", "commands", "-s", "baton"], cwd=BUILD, text=True)
    words = shlex.split(listing)
    output = words.index("-o") + 1
    words[output : output + 1] = [program, replacement, "-Wl,--allow-multiple-definition"]
    subprocess.run(words, cwd=BUILD, check=True)


def build_with_change(file, right, wrong, folder):
    original = ROOT / file
    assert original.read_text().count(right) == 1
    link_with(compile_changed(original, right, wrong), folder / "baton")
    return folder / "baton"
