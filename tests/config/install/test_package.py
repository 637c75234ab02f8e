"""The Debian package, unpacked outside the checkout and run by a user who is not root."""

import os
import re
import shutil
import subprocess
import tempfile
import tomllib
from pathlib import Path

import pytest
from cluster import Cluster, pair, run_baton, write_config
from paths import ROOT
from streams import request

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
SMOLLM2 = ["--model", ROOT / "config/shapes/smollm2-135m"]
CHECK_FLAGS = {
    "gpu.toml": ["--gpu-memory", "80GB"],
    "deepseek-v4-flash.toml": ["--gpu-memory", "180GB", "--model", "shapes/deepseek-v4-flash"],
}


@pytest.fixture(scope="module")
def place():
    """pytest's own folders are closed to other users."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        subprocess.run([ROOT / "scripts/package", f"{folder}/baton.deb"], check=True)
        subprocess.run(["dpkg-deb", "--raw-extract", "baton.deb", "tree"], cwd=folder, check=True)
        yield Path(folder)


def test_it_serves_the_same_bits_as_the_build(place, model, cold):
    config = write_config(place, shutil.copytree(model, place / "model"), pair())
    subprocess.run(["chmod", "-R", "a+rX", place], check=True)
    cluster = Cluster(config, place / "tree/usr/bin/baton", cwd=place, env={}, **NOBODY)
    try:
        body = request(40, 8)
        assert cluster.wait_until_started().answer(body) == cold(body)
    finally:
        cluster.stop()


def test_it_declares_its_version_its_libraries_and_its_config(place):
    fields = dict(re.findall(r"^(\S+): (.*)", (place / "tree/DEBIAN/control").read_text(), re.MULTILINE))
    assert run_baton("--version").stdout == f"baton {fields['Version']}\n"
    assert all(library in fields["Depends"] for library in ("libucx", "libcaf-core", "libprotobuf"))
    assert (place / "tree/DEBIAN/conffiles").read_text() == "/etc/baton/baton.toml\n"


def test_each_example_is_valid_and_keeps_its_state_where_a_user_can_write(place):
    data = place / "tree/usr/share/baton"
    for name in (example.name for example in (ROOT / "config").glob("*.toml")):
        assert tomllib.loads((data / name).read_text())["cluster"]["state_dir"].startswith("~/")
        result = run_baton("check", data / name, *CHECK_FLAGS.get(name, SMOLLM2), cwd=data)
        assert result.returncode == 0, result.stderr
    assert sorted(os.listdir(data / "monitoring")) == sorted(os.listdir(ROOT / "config/monitoring"))


def test_the_unit_runs_the_packaged_config_and_outwaits_its_drain(place):
    unit = (place / "tree/usr/lib/systemd/system/baton.service").read_text()
    keys = dict(re.findall(r"^(\w+)=(.*)", unit, re.MULTILINE))
    config = place / "tree" / keys["ExecStart"].split()[-1].removeprefix("/")
    assert run_baton("check", config, *SMOLLM2).returncode == 0
    tables = tomllib.loads(config.read_text())
    assert tables["cluster"]["state_dir"] == f"/var/lib/{keys['StateDirectory']}"
    assert int(tables["server"]["drain_timeout"].removesuffix("s")) + 10 <= int(keys["TimeoutStopSec"])
