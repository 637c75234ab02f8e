"""baton is built against Debian's UCX, and must also run with the newest, from the libucx package."""

import importlib.util
import platform
from pathlib import Path

import pytest

UCX_VERSIONS = ["system", "newest"]


def use_ucx(version, monkeypatch):
    """For the programs that start from now on. Returns how the path of their library must begin."""
    if version == "system":
        return f"/usr/lib/{platform.machine()}-linux-gnu/libucp.so"
    package = importlib.util.find_spec("libucx")
    if package is None:
        pytest.fail("libucx is not installed; see requirements-dev.txt")
    folder = Path(package.submodule_search_locations[0]).resolve() / "lib"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=":")
    return str(folder / "libucp.so")
