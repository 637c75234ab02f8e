"""Writes the dist-info folder of an unpacked wheel, with the tag and the extra that its files call for.

Usage: wheel_metadata.py WHEEL_FOLDER VERSION GPU_MODULE_FOLDER
"""

import ctypes
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# The newest GLIBCXX_3.4.N and CXXABI_1.3.N that manylinux_2_X promises, by X, as in auditwheel's policies.
CPP_LIBRARIES = {34: (29, 13), 35: (30, 13), 39: (33, 15)}


def needed_versions(folder: Path) -> str:
    """What readelf says that the programs and libraries under the folder need from other libraries."""
    files = [file for file in folder.rglob("*") if file.is_file() and file.read_bytes()[:4] == b"\x7fELF"]
    listing = subprocess.check_output(["readelf", "--version-info", *files], text=True, env={"LC_ALL": "C"})
    return " ".join(re.findall(r"Name: (\S+) +Flags:", listing))


def platform_tag(folder: Path) -> str:
    needed = needed_versions(folder)

    def highest(prefix: str) -> int:
        return max(map(int, re.findall(re.escape(prefix) + r"(\d+)", needed)))

    glibcxx, cxxabi = highest("GLIBCXX_3.4."), highest("CXXABI_1.3.")
    enough = [minor for minor, most in CPP_LIBRARIES.items() if glibcxx <= most[0] and cxxabi <= most[1]]
    if not enough:
        sys.exit(f"baton: CPP_LIBRARIES has no manylinux with GLIBCXX_3.4.{glibcxx} and CXXABI_1.3.{cxxabi}")
    packed_relocations = 36 if "GLIBC_ABI_DT_RELR" in needed else 0
    return f"manylinux_2_{max(highest('GLIBC_2.'), packed_relocations, min(enough))}_{platform.machine()}"


def version_from(module: Path, function: str) -> int:
    """Asks the library of NVIDIA's that the module was built with."""
    version = ctypes.c_int()
    if status := ctypes.CDLL(str(module))[function](ctypes.byref(version)):
        sys.exit(f"baton: {function} failed with status {status}")
    return version.value


def nvidia_requirements(modules: Path) -> list[str]:
    """Each is at least the version that built the modules, and has the same soname."""
    requirements = []
    if (cuda := modules / "libbaton-cuda.so").exists():
        major, minor = divmod(version_from(cuda, "cudaRuntimeGetVersion") // 10, 100)
        suffix = "-cu12" if major == 12 else ""
        versions = f">={major}.{minor},<{major + 1}"
        requirements += [f"nvidia-cuda-runtime{suffix}{versions}", f"nvidia-cublas{suffix}{versions}"]
        if (nccl := modules / "libbaton-nccl.so").exists():
            nccl_major, nccl_minor = divmod(version_from(nccl, "ncclGetVersion") // 100, 100)
            requirements.append(f"nvidia-nccl-cu{major}>={nccl_major}.{nccl_minor},<{nccl_major + 1}")
    return requirements


def main() -> None:
    folder, version, modules = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
    metadata = [
        "Metadata-Version: 2.1",
        "Name: baton",
        f"Version: {version}",
        "Summary: A language model server with separate prefill and decode groups",
        "License: Apache-2.0, with bundled libraries under the licences in share/doc/baton/licences",
        "Requires-Python: >=3.9",
    ]
    if requirements := nvidia_requirements(modules):
        metadata.append("Provides-Extra: cuda")
        metadata += [f'Requires-Dist: {each}; extra == "cuda"' for each in requirements]
    else:
        print("baton: this build has no CUDA back end, so the wheel has no cuda extra", file=sys.stderr)
    wheel = [
        "Wheel-Version: 1.0",
        "Generator: baton",
        "Root-Is-Purelib: false",
        f"Tag: py3-none-{platform_tag(folder)}",
    ]

    info = folder / f"baton-{version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("\n".join(metadata) + "\n")
    (info / "WHEEL").write_text("\n".join(wheel) + "\n")
    shutil.copy(ROOT / "LICENSE", info)


if __name__ == "__main__":
    main()
