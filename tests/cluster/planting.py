"""Builds a baton in which one file of a library is changed."""

import json
import shlex
import subprocess

from cluster import BATON, ROOT

BUILD = BATON.parent


def compile_like(original, source, target):
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    (command,) = [entry["command"] for entry in commands if (BUILD / entry["file"]).resolve() == original]
    words = shlex.split(command)
    flags = words[: words.index("-MD")]
    subprocess.run([*flags, "-w", "-O0", "-c", source, "-o", target], cwd=BUILD, check=True)


def link_with(replacement, program):
    """An object that comes before an archive takes the place of the archive's own."""
    listing = subprocess.check_output(["ninja", "-t", "commands", "-s", "baton"], cwd=BUILD, text=True)
    words = shlex.split(listing)
    output = words.index("-o") + 1
    subprocess.run([*words[:output], program, replacement, *words[output + 1 :]], cwd=BUILD, check=True)


def build_with_change(file, right, wrong, folder):
    original = (ROOT / "actors" / file).resolve()
    assert original.read_text().count(right) == 1
    (folder / "planted.cpp").write_text(original.read_text().replace(right, wrong))
    compile_like(original, folder / "planted.cpp", folder / "planted.o")
    link_with(folder / "planted.o", folder / "baton")
    return folder / "baton"
