"""What `baton up` refuses, forbids or warns of, whatever started it."""

import os
import re
import resource
import subprocess
from pathlib import Path

import pytest
from cluster import Cluster, mixed, processes_of_session, run_baton, write_config
from paths import BATON
from streams import PATIENCE

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount, or give a folder away")


def with_own_mounts(script, config):
    """A program that runs the script in a mount namespace of its own, and then baton."""
    program = config.with_name("mounted")
    program.write_text(f'#!/bin/sh\nexec unshare --mount sh -c \'{script} && exec {BATON} "$@"\' sh "$@"\n')
    program.chmod(0o700)
    return program


@pytest.mark.parametrize("core_files", [None, True])
def test_a_crash_leaves_no_core_file_unless_asked(tmp_path, model, core_files):
    most = resource.getrlimit(resource.RLIMIT_CORE)[1]
    config = write_config(tmp_path, model, mixed(), cluster={"core_files": True} if core_files else {})
    cluster = Cluster(config, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (most, most)))
    try:
        pids = processes_of_session(cluster.wait_until_started().process.pid)
        assert len(pids) == 4
        for pid in pids:
            dumped_memory = int(Path(f"/proc/{pid}/coredump_filter").read_text(), 16)
            assert (dumped_memory != 0) == bool(core_files)
            assert resource.prlimit(pid, resource.RLIMIT_CORE)[0] == (most if core_files or most == 0 else 1)
    finally:
        cluster.stop()


@needs_root
@pytest.mark.parametrize("left_by_earlier_run", ["true", "echo 1 >state/lock && mkdir state/sockets"])
def test_a_full_state_dir_is_refused(tmp_path, model, left_by_earlier_run):
    config = write_config(tmp_path, model, mixed())
    script = "mkdir state && mount -t tmpfs -o size=64k,mode=700 full state"
    script += f" && {left_by_earlier_run} && ! cat /dev/zero >state/filler 2>/dev/null"
    words = [with_own_mounts(script, config), "up", config]
    result = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 1
    assert re.search("cannot use .*/state as state_dir: No space left", result.stderr)


@pytest.mark.parametrize(
    ("folder", "change", "complaint"),
    [
        ("state", lambda path: path.chmod(0o777), "any user can write"),
        pytest.param("state", lambda path: os.chown(path, 65534, -1), "another user owns", marks=needs_root),
        pytest.param(
            "state/sockets", lambda path: os.chown(path, 65534, -1), "another user owns", marks=needs_root
        ),
    ],
)
def test_a_state_dir_that_another_user_controls_is_refused(tmp_path, model, folder, change, complaint):
    config = write_config(tmp_path, model, mixed())
    (tmp_path / folder).mkdir(parents=True)
    change(tmp_path / folder)
    result = run_baton("up", config)
    assert result.returncode == 1
    assert f"{complaint} {tmp_path / folder}" in result.stderr


@needs_root
def test_a_gpu_that_cannot_be_used_is_logged(tmp_path, model):
    device = tmp_path / "pci/0000:01:00.0"
    device.mkdir(parents=True)
    (device / "vendor").write_text("0x10de\n")
    (device / "class").write_text("0x030200\n")
    config = write_config(tmp_path, model, mixed(device="auto"))
    program = with_own_mounts(f"mount --bind {device.parent} /sys/bus/pci/devices", config)
    cluster = Cluster(config, program, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    try:
        assert (
            "this host has an NVIDIA GPU, but baton runs on its CPUs: " in cluster.wait_until_started().log()
        )
    finally:
        cluster.stop()
