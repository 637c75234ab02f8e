"""The bundle, unpacked elsewhere and run with nothing in its environment."""

import re
import subprocess

from cluster import ROOT

GLIBC = re.compile(r"/lib(c|m|dl|rt|pthread|resolv)\.so")


def test_the_bundle_visits_the_cpu(tmp_path):
    archive = tmp_path / "bundle.tar.gz"
    subprocess.run([ROOT / "scripts/bundle", archive], check=True)
    assert archive.stat().st_size < 50e6
    place = tmp_path / "some place"
    place.mkdir()
    subprocess.run(["tar", "-C", place, "-xf", archive], check=True)
    bundle = place / "baton-bundle"

    needed = subprocess.check_output(["ldd", *(bundle / "bin").iterdir()], text=True)
    outside = [path for path in re.findall(r"=> (.*)", needed) if not path.startswith(str(bundle))]
    assert outside
    assert all(GLIBC.search(path) for path in outside)

    command = [bundle / "visit", "--device", "cpu", "--shape", bundle / "fixtures/llama"]
    command += ["--sparse-shape", bundle / "shapes/deepseek-v4-narrow"]
    result = subprocess.run(command, cwd=tmp_path, env={"PATH": "/usr/bin"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    rows = dict(re.findall(r"^\| (.*?) \| (.*?) \|", result.stdout, re.MULTILINE))
    for check in ("Kernel tests", "Fixtures, TP1 + TP1", "Fixtures, TP2 + TP2", "A killed rank"):
        assert rows[check].startswith("passed")
    for figure in ("Decode, one stream", "Prefill", "Decode attention", "DeepSeek-V4, decode"):
        assert float(rows[figure].split()[0]) > 0
