"""Prints a ninja file that runs clang-tidy on each unity file of a build, and again only once it has changed.

Usage: tidy_rules.py SOURCE_FOLDER BUILD_FOLDER FILE...
The default targets are the unity files that include one of the FILEs. One that no target builds is an error.
"""

import json
import re
import sys
from pathlib import Path

# Most files include these, and clang reads them faster precompiled.
HEADERS = (
    "algorithm array atomic charconv chrono cmath condition_variable deque filesystem fstream functional "
    "future iostream list map memory mutex numeric optional random set span sstream string thread "
    "unordered_map variant vector fmt/format.h nlohmann/json.hpp"
)

# Warnings are the compiler's job, and clang does not know all of g++'s flags for them. The units' flags
# differ from the precompiled header's only in optimisation and in macros that those headers do not read.
RULES = """\
builddir = lint
rule precompile
  command = clang++-22 -std=c++20 -w -fpch-instantiate-templates {includes} -MD -MF $out.d \
$more -x c++-header /dev/null -o $out
  depfile = $out.d
  deps = gcc
  description = precompiling headers for clang-tidy
rule tidy
  command = clang-tidy-22 -p . --config-file="{root}/.clang-tidy" --quiet {arguments} $precompiled \
--extra-arg=-w --extra-arg=-Wp,-MD,$out.d $in && touch $out
  depfile = $out.d
  deps = gcc
  description = clang-tidy $in
build lint/headers.pch: precompile
build lint/messages.pch: precompile
  more = -I. {messages}
"""


def sources_of(unity_file: Path) -> set[Path]:
    return {Path(name).resolve() for name in re.findall(r"#include<(.*)>", unity_file.read_text())}


def escaped(path: Path) -> str:
    return re.sub(r"[$ :]", r"$\g<0>", str(path))


def for_clang(flags: list[str]) -> str:
    return " ".join(f"--extra-arg={flag}" for flag in flags)


def main(root: Path, build: Path, files: set[Path]) -> None:
    # clang-tidy does not look into system headers, and Protobuf's generated ones are large.
    generated = [f"messages/{proto.stem}.pb.h" for proto in sorted(root.glob("messages/*.proto"))]
    flags = [f"--system-header-prefix={header}" for header in generated]
    # Otherwise clang names the standard headers by way of a symlink, and ninja takes them for missing.
    flags += ["--gcc-toolchain=/usr"]
    includes = " ".join(f"-include {header}" for header in HEADERS.split())
    messages = " ".join(f"--system-header-prefix={header} -include {header}" for header in generated)
    print(RULES.format(root=root, arguments=for_clang(flags), includes=includes, messages=messages))
    for entry in json.loads((build / "compile_commands.json").read_text()):
        unit = entry["file"]
        if "-unity" not in unit or not (included := sources_of(build / unit) & files):
            continue
        files -= included  # Some files are part of several targets.
        headers = "lint/messages.pch" if "-Imessages" in entry["command"] else "lint/headers.pch"
        print(f"build lint/{unit}.passed: tidy {unit} | {headers} {escaped(root / '.clang-tidy')}")
        if "-std=c++20" in entry["command"]:  # Our hooks into XGrammar are C++17, as it is.
            print("  precompiled =", for_clang(["-include-pch", headers, "-Xclang", "-fno-validate-pch"]))
    # The CUDA back end's files are built only where there is nvcc.
    if unbuilt := sorted(str(file) for file in files if "cuda" not in file.relative_to(root).parts):
        sys.exit(f"no meson.build names {', '.join(unbuilt)}")


if __name__ == "__main__":
    source_folder, build_folder, *names = (Path(word).resolve() for word in sys.argv[1:])
    main(source_folder, build_folder, set(names))
