"""The bundle, unpacked elsewhere and run with nothing in its environment."""

import re
import subprocess

from paths import ROOT

GLIBC = re.compile(r"/lib(c|m|dl|rt|pthread|resolv)\.so")


def test_the_bundle_tests_itself_on_the_cpu(tmp_path):
    archive = tmp_path / "bundle.tar.xz"
    subprocess.run([ROOT / "scripts/bundle", archive], check=True)
    assert archive.stat().st_size < 35e6
    place = tmp_path / "some place"
    place.mkdir()
    subprocess.run(["tar", "-C", place, "-xf", archive], check=True)
    bundle = place / "baton-bundle"

    needed = subprocess.check_output(["ldd", bundle / "bin/baton"], text=True)
    outside = [path for path in re.findall(r"=> (.*)", needed) if not path.startswith(str(bundle))]
    assert outside
    assert all(GLIBC.search(path) for path in outside)

    command = [bundle / "bin/baton", "selftest", "--device", "cpu"]
    command += ["--shape", bundle / "share/baton/fixtures/llama"]
    result = subprocess.run(command, cwd=tmp_path, env={"PATH": "/usr/bin"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert (tmp_path / "selftest/results.txt").read_text() == result.stdout
    passed = re.findall(r"^(\w+): passed", result.stdout, re.MULTILINE)
    assert passed[:6] == ["device", "kernels", "fixtures", "cluster", "sparse", "dense"]
    assert str(bundle) in (tmp_path / "selftest/cluster.toml").read_text()
    shares = [float(share) for share in re.findall(r"([\d.]+)% of", result.stdout)]
    assert len(shares) == 6
    assert all(share > 0 for share in shares)
