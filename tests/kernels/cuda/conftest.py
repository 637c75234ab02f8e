"""Puts the emulated CUDA and NCCL modules in the place of the real ones."""

import pytest
from paths import BUILD

MODULES = BUILD / "tests/kernels/cuda/unsanitized"


@pytest.fixture
def gpus(monkeypatch):
    def emulate(count, mebibytes=16384):
        if not (MODULES / "libbaton-nccl.so").exists():
            pytest.skip("this build found no nvcc or no NCCL, so it has no emulated GPU")
        monkeypatch.setenv("LD_LIBRARY_PATH", str(MODULES))
        monkeypatch.setenv("EMULATED_GPUS", str(count))
        monkeypatch.setenv("EMULATED_GPU_MIB", str(mebibytes))

    return emulate
