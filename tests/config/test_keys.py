"""Where API keys come from, and how they change while a cluster serves."""

import os
import signal

import pytest
from cluster import Cluster, fetch, mixed, processes_of_session, run_baton, wait_until, write_config
from streams import ENDLESS, request


def opens(cluster, key, path="/v1/models"):
    status = fetch(cluster.port, "GET", path, key=key)[0]
    assert status in (200, 401)
    return status == 200


def test_a_variable_is_expanded_and_its_name_is_no_key(tmp_path, model):
    config = write_config(tmp_path, model, mixed(), server={"api_key": "${BATON_KEY}"})
    cluster = Cluster(config, env=os.environ | {"BATON_KEY": "sk-hush"})
    try:
        cluster.wait_until_started()  # The console works without the variable.
        assert [opens(cluster, key) for key in ("sk-hush", "${BATON_KEY}", None)] == [True, False, False]
    finally:
        cluster.stop()


@pytest.mark.parametrize(
    ("server", "content", "complaint"),
    [
        ({"api_key": "${BATON_UNSET}"}, None, "server.api_key: the variable BATON_UNSET is not set"),
        ({"admin_api_key": "${BATON_EMPTY}"}, None, "the variable BATON_EMPTY must not be empty"),
        *(
            ({"api_key": key}, None, "looks like a variable")
            for key in ("$KEY", "sk-${KEY}", "${KEY:-hush}", "$(KEY)", "%KEY%", "{{key}}")
        ),
        ({"api_key_file": "keys"}, None, "keys: No such file"),
        ({"api_key_file": "keys"}, b"\n# none yet\n", "holds no key"),
        (
            {"admin_api_key_file": "keys"},
            b"one\nBearer hush\n",
            "keys:2: a key must be ASCII, without spaces",
        ),
        ({"api_key_file": "keys"}, "hush".encode("utf-16"), "save it as UTF-8"),
        ({"api_key_file": "keys"}, b"hush\n" * 1025, "over 1024 keys"),
        ({"api_key_file": "/dev/zero"}, None, "over 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_key_that_cannot_be_read_stops_the_start(tmp_path, model, server, content, complaint):
    config = write_config(tmp_path, model, mixed(), server=server)
    if content:
        (tmp_path / "keys").write_bytes(content)
    result = run_baton("up", config, env=os.environ | {"BATON_EMPTY": ""})
    assert result.returncode == 1
    assert complaint in result.stderr
    assert "hush" not in result.stderr


def test_sighup_reads_the_key_files_again(tmp_path, start_cluster):
    keys, admin = tmp_path / "keys", tmp_path / "admin"
    keys.write_bytes("\ufeff# the search team\r\n old \r\n\r\nboth".encode())
    admin.write_text("root\n")
    cluster = start_cluster(mixed(), server={"api_key_file": str(keys), "admin_api_key_file": str(admin)})

    def working():
        return [key for key in ("old", "both", "new", "root", None) if opens(cluster, key)]

    assert working() == ["old", "both", "root"]
    assert [opens(cluster, key, "/flush_cache") for key in ("both", "root")] == [False, True]

    keys.write_text("both\nnew\n")
    cluster.process.send_signal(signal.SIGHUP)
    cluster.wait_for_log("keys of the API: 1 added, 1 removed")
    assert working() == ["both", "new", "root"]

    keys.write_text("")
    cluster.process.send_signal(signal.SIGHUP)
    cluster.wait_for_log("the keys stay as they were: .* holds no key")
    cluster.kill("front")
    wait_until(lambda: cluster.restarts() == {"front": 1})
    assert working() == ["both", "new", "root"]


def test_no_stray_signal_cuts_a_stream(start_cluster, cold):
    cluster = start_cluster(mixed())
    stream = cluster.send(request(8, ENDLESS)).read(1)
    for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        for pid in processes_of_session(cluster.process.pid):
            os.kill(pid, number)
    cluster.wait_for_log("SIGHUP")
    assert cluster.answer(request(8, 4)) == cold(request(8, 4))
    stream.read(40).hang_up()
    assert cluster.ending(stream)["attempts"] == "1"
    assert cluster.restarts() == {}
