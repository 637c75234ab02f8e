"""The wheel, installed by pip on this host and on a Debian 13 that has none of the build's packages."""

import json
import os
import re
import shlex
import shutil
import ssl
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from authority import Authority
from cluster import Cluster, fetch, pair, write_config
from huggingface_hub.constants import HF_HUB_CACHE
from paths import BUILD, ROOT
from streams import PATIENCE, request

BARE_ROOT = BUILD / "debian-13"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
INSTALL = ["install", "--quiet", "--no-index", "--no-compile"]


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([ROOT / "scripts/wheel", folder], check=True)
    (file,) = folder.iterdir()
    return file


@pytest.fixture(scope="module")
def prefix(tmp_path_factory, wheel):
    """An environment that has been moved since pip filled it."""
    first = tmp_path_factory.mktemp("prefix") / "venv"
    output_of(sys.executable, "-m", "venv", "--without-pip", first)
    output_of(sys.executable, "-m", "pip", "--python", first / "bin/python", *INSTALL, wheel)
    return first.rename(first.with_name("some place"))


@pytest.fixture
def in_debian_13(tmp_path, wheel):
    """A program that runs its arguments there. `tmp_path` is its /mnt, and has its /etc."""
    if subprocess.run(["unshare", "--mount", "true"]).returncode != 0:
        pytest.skip("only root can enter another system's root")
    assert BARE_ROOT.is_dir(), "scripts/test makes it"
    shutil.copy(wheel, tmp_path)
    for folder in (tmp_path / "etc", Path(HF_HUB_CACHE)):
        folder.mkdir(parents=True, exist_ok=True)
    shutil.copytree(BARE_ROOT / "etc", tmp_path / "etc", symlinks=True, dirs_exist_ok=True)
    shutil.copy("/etc/resolv.conf", tmp_path / "etc")
    folders = {tmp_path: "mnt", tmp_path / "etc": "etc", HF_HUB_CACHE: "srv", "/proc": "proc", "/sys": "sys"}
    mounts = [["mount", "--rbind", str(source), f"{BARE_ROOT}/{name}"] for source, name in folders.items()]
    mounts += [["mount", "-t", "tmpfs", "tmpfs", f"{BARE_ROOT}/{name}"] for name in ("tmp", "dev/shm")]
    variables = "PATH=/mnt/venv/bin:/usr/bin HOME=/mnt/home HF_HUB_CACHE=/srv"
    inner = " && ".join([*map(shlex.join, mounts), f'exec chroot "$0" env {variables} "$@"'])
    # The mounts are in a namespace of the command's own, and so end with it.
    outer = ["unshare", "--mount", "--propagation", "private", "sh", "-c", inner, str(BARE_ROOT)]
    enter = tmp_path / "enter"
    enter.write_text(f'#!/bin/sh\nexec {shlex.join(outer)} "$@"\n')
    enter.chmod(0o700)
    output_of(enter, "python3", "-m", "venv", "/mnt/venv")
    output_of(enter, "pip", *INSTALL, f"/mnt/{wheel.name}")
    return enter


def environment(**variables):
    """The hub's settings, and nothing that would help to find a library or an authority."""
    hub = {
        name: value for name, value in os.environ.items() if re.match("HF_|https_proxy", name, re.IGNORECASE)
    }
    return {"PATH": "/usr/sbin:/usr/bin", **hub, **variables}


def test_a_bare_debian_13_serves_smollm2(in_debian_13, tmp_path):
    assert 'VERSION_ID="13"' in output_of(in_debian_13, "cat", "/etc/os-release")
    assert not re.search(
        "libcaf|libucx|libprotobuf|libcurl|libhwy|g\\+\\+", output_of(in_debian_13, "dpkg", "--list")
    )
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", tmp_path / "etc/ssl/certs")  # For this network's proxy.
    baton = tmp_path / "baton"
    baton.write_text(f'#!/bin/sh\nexec {shlex.quote(str(in_debian_13))} baton "$@"\n')
    baton.chmod(0o700)

    cluster = Cluster(SMOLLM2, baton, flags=["--port", "0"], log_file=tmp_path / "log", env=environment())
    try:
        cluster.port = int(cluster.wait_for_log(r"serving .* at http://127.0.0.1:(\d+)")[1])
        question = "What is the capital of France?"
        assert "Paris" in output_of(baton, "chat", "--url", cluster.url, "--seed", "1", question)
        # A grammar is compiled by a helper process.
        body = {"messages": [{"role": "user", "content": question}], "regex": "Rome|Paris", "temperature": 0}
        _, answer = fetch(cluster.port, "POST", "/v1/chat/completions", body)
        assert json.loads(answer)["choices"][0]["message"]["content"] == "Paris"
        assert "mixed-0/rank-0" in output_of(baton, "console", SMOLLM2, "-c", "actors")
    finally:
        cluster.stop()


class EmptyHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_error(404)


@pytest.fixture
def https_hub(tmp_path):
    """Its authority is root.pem."""
    own = Authority(tmp_path).pair
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(own.certificate, own.key)
    with HTTPServer(("127.0.0.1", 0), EmptyHub) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_https_trusts_the_authorities_of_each_system(in_debian_13, https_hub, tmp_path):
    def error(**variables):
        command = [in_debian_13, "env", "HF_HUB_CACHE=/tmp", "baton", "check", "nobody/nothing"]
        variables |= {"PATH": "/usr/sbin:/usr/bin", "HF_ENDPOINT": https_hub}
        return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=PATIENCE).stderr

    assert "SSL_CERT_FILE" in error()
    assert "no such config file or folder, and https" in error(SSL_CERT_FILE="/mnt/root.pem")
    shutil.rmtree(tmp_path / "etc/ssl")
    assert "install ca-certificates" in error()
    for name in (
        "ssl/certs/ca-certificates.crt",
        "pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "ssl/ca-bundle.pem",
    ):
        store = tmp_path / "etc" / name
        store.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(tmp_path / "root.pem", store)
        assert "answered 404" in error()
        store.unlink()


def test_through_a_link_it_serves_the_same_bits_with_its_own_libraries(prefix, tmp_path, model, cold):
    link = tmp_path / "baton"
    link.symlink_to(prefix / "bin/baton")
    cluster = Cluster(write_config(tmp_path, model, pair(), cluster={"kv_transport": "ucx"}), link, env={})
    try:
        body = request(40, 8)
        assert cluster.wait_until_started().answer(body) == cold(body)
        mapped = Path(f"/proc/{cluster.pid('prefill-0/rank-0')}/maps").read_text()
    finally:
        cluster.stop()
    assert f"{prefix}/lib/baton/ucx/libuct_cma.so" in mapped
    assert not re.search(r" /usr/\S*/libuc[mpst]", mapped)
    from_host = re.findall(r"=> (?:/usr)?/lib\S*/lib([\w+]+)\.so", output_of("ldd", prefix / "bin/baton"))
    assert {"c"} <= set(from_host) <= {"c", "m", "dl", "rt", "pthread", "resolv", "stdc++", "gcc_s"}


def test_it_has_its_examples_the_selftests_data_and_the_licences(prefix, tmp_path):
    baton, data = prefix / "bin/baton", prefix / "share/baton"
    output_of(baton, "check", data / "local.toml", "--model", data / "shapes/smollm2-135m")
    results = output_of(baton, "selftest", "--device", "cpu", "--steps", "cluster", cwd=tmp_path)
    assert "cluster: passed" in results
    assert str(data) in (tmp_path / "selftest/cluster.toml").read_text()
    assert (data / "fixtures/llama/model.safetensors").exists()
    sources = (prefix / "share/doc/baton/licences/SOURCES").read_text()
    assert all(f"source {name}=" in sources for name in ("actor-framework", "curl", "gnutls28", "ucx"))


def test_the_tag_covers_every_symbol(wheel, prefix):
    promised = int(re.fullmatch(r"baton-.*-py3-none-manylinux_2_(\d+)_\w+\.whl", wheel.name)[1])
    symbols = output_of(
        "objdump", "--dynamic-syms", prefix / "bin/baton", *(prefix / "lib/baton").rglob("*.so*")
    )
    assert max(map(int, re.findall(r"\bGLIBC_2\.(\d+)", symbols))) <= promised
    if "bookworm" in Path("/etc/os-release").read_text():
        assert promised == 35  # Ubuntu 22.04, whose libstdc++ has GLIBCXX_3.4.30.
        assert max(map(int, re.findall(r"GLIBCXX_3\.4\.(\d+)", symbols))) <= 30


def test_the_gpu_modules_look_first_where_nvidias_wheels_put_their_libraries(wheel, prefix):
    """Those wheels have a gigabyte, so links to the toolkit's libraries stand in for their files."""
    modules = sorted((BUILD / "kernels/cuda").glob("libbaton-*.so"))
    if not modules:
        pytest.skip("this build has no nvcc")
    with zipfile.ZipFile(wheel) as archive:
        metadata = archive.read(
            next(name for name in archive.namelist() if name.endswith("/METADATA"))
        ).decode()
    (packages,) = prefix.glob("lib/python*/site-packages")
    pattern = r"lib(cudart|cublasLt|nccl)\.so\.(\d+) => (.*) \("
    needed = re.findall(pattern, output_of("ldd", *modules))
    major = needed[0][1]
    for name, version, file in needed:
        project = {"cudart": "cuda-runtime", "cublasLt": "cublas", "nccl": "nccl"}[name]
        assert re.search(rf'Requires-Dist: nvidia-{project}(-cu{major})?>=\S+; extra == "cuda"', metadata)
        is_apart = name == "nccl" or major == "12"
        folder = packages / "nvidia" / (project.replace("-", "_") if is_apart else f"cu{major}") / "lib"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"lib{name}.so.{version}").symlink_to(file)
    found = re.findall(
        pattern, output_of("ldd", *(prefix / "lib/baton" / each.name for each in modules), env={})
    )
    assert len(found) == len(needed)
    assert all(file.startswith(str(prefix)) for _, _, file in found)
