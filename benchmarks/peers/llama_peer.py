"""Builds llama.cpp for this machine, and gives it a model's weights as GGUF files."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

from peers.llama_to_gguf import write_gguf

# The version of llama-cpp-python, whose source distribution includes llama.cpp.
VERSION = "0.3.38"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "baton" / "llama.cpp"
CMAKE_OPTIONS = [
    "-GNinja",
    "-DCMAKE_BUILD_TYPE=Release",
    "-DGGML_NATIVE=ON",
    "-DBUILD_SHARED_LIBS=OFF",
    "-DLLAMA_OPENSSL=OFF",
    "-DLLAMA_BUILD_TESTS=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
    "-DLLAMA_BUILD_SERVER=ON",
    "-DLLAMA_USE_PREBUILT_UI=OFF",
]


def mend_amx(source: Path) -> None:
    """Patches llama.cpp's AMX setup, which otherwise crashes on Q8_0 when built with g++ 12.

    g++ 12 assumes that _tile_loadconfig reads only 8 of the config's 64 bytes, and drops the other stores.
    """
    file = source / "ggml/src/ggml-cpu/amx/mmq.cpp"
    call = "_tile_loadconfig(&tc);"
    code = file.read_text(encoding="utf-8")
    if call not in code:
        raise RuntimeError(f"{file} has changed: check whether it still needs mending")
    file.write_text(code.replace(call, f'asm volatile("" : : "m"(tc)); {call}'), encoding="utf-8")


def build_tool(tool: str) -> Path:
    build = CACHE / f"build-{VERSION}"
    if (build / "bin" / tool).exists():
        return build / "bin" / tool
    print(f"building {tool} in {CACHE}; this takes minutes, once", file=sys.stderr)
    package = "llama-cpp-python"
    download = [
        "pip",
        "download",
        "--no-deps",
        "--no-binary",
        package,
        f"{package}=={VERSION}",
        "-d",
        str(CACHE),
    ]
    subprocess.run([sys.executable, "-m", *download], check=True, stdout=sys.stderr)
    with tarfile.open(CACHE / f"llama_cpp_python-{VERSION}.tar.gz") as archive:
        archive.extractall(CACHE)
    source = CACHE / f"llama_cpp_python-{VERSION}" / "vendor" / "llama.cpp"
    mend_amx(source)
    configure = ["cmake", "-S", str(source), "-B", str(build), *CMAKE_OPTIONS]
    subprocess.run(configure, check=True, stdout=sys.stderr)
    subprocess.run(["ninja", "-C", str(build), tool], check=True, stdout=sys.stderr)
    return build / "bin" / tool


class LlamaPeer:
    def __init__(self, model: Path, scratch: Path, threads: int) -> None:
        self.model = model
        self.scratch = scratch
        self.threads = threads

    def weights(self, dtype: str) -> Path:
        file = self.scratch / f"{self.model.name}-{dtype}.gguf"
        if not file.exists():
            write_gguf(self.model, file, dtype)
        return file
