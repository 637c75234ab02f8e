"""Where the API's certificate comes from, and how it and the origins change while a cluster serves."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from authority import Pair, openssl
from cluster import mixed, run_baton, wait_until, write_config
from streams import ENDLESS, request

SLOW = mixed(device="dummy", dummy_step_time="20ms")
BOM = b"\xef\xbb\xbf"


@pytest.fixture(scope="module")
def second(authority):
    return authority.issue("second")


def copy_of(pair, folder):
    folder.mkdir()
    return Pair(
        Path(shutil.copy(pair.certificate, folder / "pem")), Path(shutil.copy(pair.key, folder / "key"))
    )


def secret_line_of(pair):
    return pair.key.read_text().splitlines()[1]


def reload(cluster):
    (outcome,) = cluster.console("reload")
    return outcome["applied"], outcome["needs_restart"]


def test_a_bad_pair_is_refused_by_check_and_by_up(tmp_path, model, authority, second):
    chain, key = authority.pair.certificate.read_bytes(), authority.pair.key.read_bytes()
    encrypt = ["pkey", "-aes128", "-passout", "pass:hush"]
    weak = authority.issue("weak", ["-newkey", "rsa:1024"])
    cases = [
        (chain, None, "tls_key: {}/api.key cannot be read: No such file"),
        (None, key, "tls_certificate: {}/api.pem cannot be read: No such file"),
        (chain, second.key.read_bytes(), "api.key is not the key of the first certificate"),
        (chain, openssl(*encrypt, input=key), "api.key is encrypted"),
        (chain, openssl(*encrypt, "-traditional", input=key), "api.key is encrypted"),
        (chain, key[:-40], "api.key holds no whole private key"),
        (key, chain, "api.pem holds no certificate"),
        (chain[:-100], key, "api.pem holds a certificate that is damaged or cut short"),
        (openssl("x509", "-outform", "der", input=chain), key, "api.pem is not PEM text"),
        (chain * 300, key, "api.pem is over 256 KiB"),
        (
            weak.certificate.read_bytes(),
            weak.key.read_bytes(),
            "api.pem is not fit for TLS: ee key too small",
        ),
    ]
    for index, (certificate_bytes, key_bytes, complaint) in enumerate(cases):
        folder = tmp_path / str(index)
        config = write_config(
            folder, model, mixed(), server={"tls_certificate": "api.pem", "tls_key": "api.key"}
        )
        for name, content in [("api.pem", certificate_bytes), ("api.key", key_bytes)]:
            if content:
                (folder / name).write_bytes(content)
        for command in ("check", "up"):
            result = run_baton(command, config)
            assert result.returncode == 1 and complaint.format(folder) in result.stderr, result.stderr
            assert secret_line_of(authority.pair) not in result.stderr


def test_mistakes_in_the_config_are_named(tmp_path, model, authority):
    os.mkfifo(tmp_path / "pipe")
    good = authority.pair.keys
    for server, complaint in [
        ({"tls_key": "api.key"}, "tls_key needs server.tls_certificate"),
        ({"tls_certificate": "api.pem"}, "tls_certificate needs server.tls_key"),
        (good | {"tls_key": authority.pair.key.read_text().replace("\n", "")}, "and not its content"),
        (good | {"tls_key": "."}, "cannot be read: Is a directory"),
        (good | {"tls_key": "pipe"}, "is not a regular file"),
        ({"cors_origins": "https://app.example"}, "must be a list of texts"),
        ({"cors_origins": ["localhost:3000"]}, "start it with https:// or http://"),
        ({"cors_origins": ["https://app.example/chat"]}, 'write "https://app.example" to allow all'),
        ({"cors_origins": ["https://*.example"]}, "list each origin in full"),
        ({"cors_origins": ["https://a.example, https://b.example"]}, "in quotes of its own"),
        ({"cors_origins": ["https://bücher.example"]}, "xn--"),
        ({"cors_origins": ["null"]}, "serve the page from a web server"),
        ({"cors_origins": ["https://app.example:99999"]}, "port is not from 1 to 65535"),
        ({"cors_origins": ["https://app.example\r\nSet-Cookie: a"]}, "not an origin"),
    ]:
        result = run_baton("check", write_config(tmp_path, model, mixed(), server=server))
        assert result.returncode == 1 and complaint in result.stderr, result.stderr
        assert secret_line_of(authority.pair) not in result.stderr


def test_only_nodes_with_a_gateway_need_the_files(tmp_path, model):
    nodes = [{"name": "a"}, {"name": "b", "port": 31001}]
    server = {"tls_certificate": "absent", "tls_key": "absent"}
    config = write_config(tmp_path, model, mixed(node="b"), nodes, server=server)
    assert [run_baton("check", config, "--node", name).returncode for name in "ab"] == [1, 0]


def test_a_renewal_is_taken_by_itself_and_a_bad_one_changes_nothing(
    start_tls_cluster, authority, second, tmp_path
):
    # As Kubernetes mounts a secret: through a link to a folder, which it swaps.
    copy_of(authority.pair, tmp_path / "one")
    files = copy_of(second, tmp_path / "two")
    (tmp_path / "live").symlink_to("one")
    cluster = start_tls_cluster(SLOW, Pair(tmp_path / "live/pem", tmp_path / "live/key"))
    stream = cluster.open("POST", "/v1/completions", request(8, ENDLESS) | {"stream": True})
    assert cluster.certificate_name() == "first"

    (tmp_path / "next").symlink_to("two")
    (tmp_path / "next").replace(tmp_path / "live")
    wait_until(lambda: cluster.certificate_name() == "second")
    events = cluster.emitted()[0] + 5
    while events > 0:
        line = stream.readline()
        assert line and b'"error"' not in line
        events -= line.startswith(b"data: ")
    stream.close()

    shutil.copy(authority.pair.key, files.key)
    cluster.wait_for_log("the API keeps its certificate: .* is not the key of the first certificate")
    wait_until(lambda: "is not the key of" in " ".join(cluster.poll("why")["files"]))
    result = run_baton("console", cluster.config, "-c", "reload")
    assert result.returncode == 1 and "is not the key of" in result.stdout + result.stderr
    cluster.kill("front")
    wait_until(lambda: cluster.restarts() == {"front": 1})
    assert cluster.certificate_name() == "second"

    shutil.copy(authority.pair.certificate, files.certificate)
    wait_until(lambda: cluster.certificate_name() == "first")
    wait_until(lambda: not cluster.poll("why")["files"])

    seen = [cluster.log(), cluster.fetch(cluster.port, "GET", "/server_info")[1]]
    state = [file for file in (cluster.config.parent / "state").rglob("*") if file.is_file()]
    seen += [file.read_text("latin-1") for file in state]
    assert not any(secret_line_of(pair) in text for pair in (authority.pair, second) for text in seen)
    assert "renew it" not in cluster.log()


def test_a_reload_changes_the_files_and_the_origins_but_does_not_drop_tls(
    start_tls_cluster, model, authority, second, tmp_path
):
    def rewrite(**server):
        write_config(cluster.config.parent, model, SLOW, server=server)

    def allows(origin):
        with cluster.open("GET", "/v1/models", Origin=origin) as response:
            return response.getheader("Access-Control-Allow-Origin") == origin

    cluster = start_tls_cluster(SLOW, authority.pair)
    assert not allows("https://app.example")

    # One file for both, joined from files that Windows has saved.
    parts = [
        second.key.read_bytes(),
        *second.certificate.read_bytes().replace(b"-\n-", b"-\n\0-").split(b"\0"),
    ]
    both = tmp_path / "both.pem"
    both.write_bytes(b"".join(BOM + part.replace(b"\n", b"\r\n") for part in parts))
    typed = ["HTTPS://App.Example:443/", " http://[::1]:3000", "tauri://localhost"]
    rewrite(cors_origins=typed, **Pair(both, both).keys)
    cluster.process.send_signal(signal.SIGHUP)
    cluster.wait_for_log("reload: .*the API's certificate is now .*both.pem, valid until")
    assert cluster.certificate_name() == "second"
    assert all(map(allows, ["https://app.example", "http://[::1]:3000", "tauri://localhost"]))

    rewrite(cors_origins=[])
    assert reload(cluster) == (["server.cors_origins"], ["server.tls_certificate", "server.tls_key"])
    cluster.kill("front")
    wait_until(lambda: cluster.restarts() == {"front": 1})
    assert not allows("https://app.example")

    rewrite(**authority.issue("lapsed", days=0).keys)
    assert "lapsed.pem, expired at" in run_baton("check", cluster.config, check=True).stdout
    reload(cluster)
    cluster.wait_for_log("lapsed.pem, expired at")
