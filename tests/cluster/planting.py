"""Builds a baton in which one file of a library is changed."""

import json
import shlex
import subprocess

from cluster import BATON, ROOT

BUILD = BATON.parent


def compile_like(original, source, target):
    """With the flags of the unity file that includes the original."""
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    name = f"/{original.relative_to(ROOT)}>"
    (command,) = [entry["command"] for entry in commands if name in (BUILD / entry["file"]).read_text()]
    words = shlex.split(command)
    flags = words[: words.index("-MD")]
    subprocess.run([*flags, "-w", "-O0", "-c", source, "-o", target], cwd=BUILD, check=True)


def link_with(replacement, program):
    """The replacement comes first, so its functions take the place of those in the library."""
    listing = subprocess.check_output(["ninja", "-t", "commands", "-s", "baton"], cwd=BUILD, text=True)
    words = shlex.split(listing)
    output = words.index("-o") + 1
    words[output : output + 1] = [program, replacement, "-Wl,--allow-multiple-definition"]
    subprocess.run(words, cwd=BUILD, check=True)


def build_with_change(file, right, wrong, folder):
    original = (ROOT / "actors" / file).resolve()
    assert original.read_text().count(right) == 1
    (folder / "planted.cpp").write_text(original.read_text().replace(right, wrong))
    compile_like(original, folder / "planted.cpp", folder / "planted.o")
    link_with(folder / "planted.o", folder / "baton")
    return folder / "baton"
