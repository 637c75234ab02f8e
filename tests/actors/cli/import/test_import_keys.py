"""API keys: where the config gets them, and that no other part of the output shows one."""

import pytest
from importing import DECODE, PREFILL, ROUTER, SERVER, imported, refusal


@pytest.mark.parametrize(
    ("script", "key", "value"),
    [
        (f"{SERVER} --api-key $KEY", "api_key", "${KEY}"),
        (f'{SERVER} --api-key="${{KEY:?is needed}}"', "api_key", "${KEY}"),
        (f'KEY=$SITE_KEY; ssh h "{SERVER} --api-key $KEY"', "api_key", "${SITE_KEY}"),
        (f"{SERVER} ${{API_KEY:+--api-key $API_KEY}}", "api_key", "${API_KEY}"),
        (
            f'KEY=${{KEY:-}}; A=(); [ -n "$KEY" ] && A+=(--api-key "$KEY"); {SERVER} "${{A[@]}}"',
            "api_key",
            "${KEY}",
        ),
        (f"[Service]\nExecStart={SERVER} --api-key ${{KEY}}", "api_key", "${KEY}"),
        (f"KEY=abc; {SERVER} --api-key $KEY", "api_key", "abc"),
        (f"{SERVER} --tp ${{TP:-2}} --api-key sk-2", "api_key", "sk-2"),
        (f"for h in ${{HOSTS:-a b}}; do ssh $h {SERVER} --api-key abc; done", "api_key", "abc"),
        (f'if [ -z "$FAST" ]; then {SERVER} --api-key abc; fi', "api_key", "abc"),
        (f"{SERVER} --api-key=old --api-key=abc", "api_key", "abc"),
        (f"KEY=abc; {SERVER} --api-key ${{KEY:-other}}", "api_key", "abc"),
        (f"{SERVER} --api-key $(cat ${{KEY_FILE:-/run/api}})", "api_key_file", "/run/api"),
        (f"SGLANG_ADMIN_API_KEY=$BOSS {SERVER}", "admin_api_key", "${BOSS}"),
        (f"DIR=/run/keys; {SERVER} --api-key $(cat $DIR/api)", "api_key_file", "/run/keys/api"),
        (f"{SERVER} --api-key $(cat ~/key | tr -d '\\n')", "api_key_file", "~/key"),
        (f'{SERVER} --admin-api-key "$(</run/admin)"', "admin_api_key_file", "/run/admin"),
        (f"{SERVER} --api-key $(vault read -field=key site)", "api_key", "${BATON_API_KEY}"),
        (f"{SERVER} --api-key <YOUR_KEY>", "api_key", "${BATON_API_KEY}"),
    ],
)
def test_where_a_key_comes_from(script, key, value):
    assert imported(script).config["server"] == {key: value, "sglang_compatible": True}


@pytest.mark.parametrize(
    ("script", "name"),
    [
        (f'{SERVER} --api-key "${{KEY:-hush}}"', "KEY"),
        (f"KEY=${{KEY:-hush}}; {SERVER} --api-key $KEY", "KEY"),
        (f': "${{KEY:=hush}}"; {SERVER} --api-key $KEY', "KEY"),
        (f"K=${{KEY-${{OLD_KEY:-hush}}}}; ssh h {SERVER} --api-key $K", "KEY"),
        (f'[ -z "$KEY" ] && KEY=hush; {SERVER} --api-key $KEY', "KEY"),
        (f"A=${{AUTH:-'hush'}}; docker run -e B=$A image sh -c '{SERVER} --api-key $B'", "AUTH"),
        (f"{SERVER} --api-key ${{KEY:-12345}}", "KEY"),
        (f"{SERVER} --api-key ${{1:-hush}}", "BATON_API_KEY"),
        (f"{SERVER} --api-key sk-${{TEAM:-hush}}", "BATON_API_KEY"),
        (f"T=${{TEAM:-hush}}; KEY=${{T}}_1; {SERVER} --api-key $KEY", "BATON_API_KEY"),
        (f'[ -n "$K" ] || K=hush; {SERVER} --api-key $K', "K"),
        (f'test -z "${{K:-}}" && K=hush; {SERVER} --api-key $K', "K"),
        (f'if [ -z "$K" ]; then K=hush; fi; {SERVER} --api-key $K', "K"),
        (f"K=$(echo sk-${{TEAM:-hush}}); {SERVER} --api-key $K", "BATON_API_KEY"),
        (f"{SERVER} ${{FLAGS:---api-key hush}}", "BATON_API_KEY"),
        (f"{SERVER} --api-key ${{A:-hu}}${{B:-sh}}", "BATON_API_KEY"),
        (f"K=${{K:-sk-hush}}; K=${{K#sk-}}; {SERVER} --api-key $K", "BATON_API_KEY"),
        (f"{SERVER} --api-key ${{A:-${{B:-hush}}}}", "A"),
    ],
)
def test_a_placeholder_is_never_the_key(script, name):
    result = imported(script)
    assert result.config["server"]["api_key"] == f"${{{name}}}"
    assert "hush" not in result.text + result.notes


def test_two_keys_with_one_placeholder_stay_apart():
    server = imported(f"{SERVER} --api-key ${{KEY:-x}} --admin-api-key ${{ADMIN_KEY:-x}}").config["server"]
    assert (server["api_key"], server["admin_api_key"]) == ("${KEY}", "${ADMIN_KEY}")


def test_the_importers_own_environment_is_not_read(monkeypatch):
    monkeypatch.setenv("KEY", "hush")
    result = imported(f"{SERVER} --api-key $KEY")
    assert "hush" not in result.text + result.notes


def test_the_list_shows_no_secret():
    result = imported(
        f"HF_TOKEN=hush {PREFILL} --api-key hush --ssl-keyfile-password hush",
        f"{ROUTER} --api-key shown --redis-url redis://me:hush@db --control-plane-api-keys a:b:admin:hush",
        DECODE,
    )
    assert len(result.listed) == 5
    assert "hush" not in result.text + result.notes


@pytest.mark.parametrize(
    "flags",
    [
        "--api-key= hush",
        "-api-key hush",
        "--api_key hush",
        "'--api-key hush'",
        "--api-key $(vault login hush)",
        "--otlp-traces-endpoint https://me:hush@traces",
        "--enable-trace --otlp-traces-endpoint https://me:hush@traces",
        """--sidecar-args '{"password": "hush"}'""",
        "--sidecar-args 'Authorization: Bearer hush'",
        "--warmups $(curl -u me:hush https://site)",
        "--warmups $HF_TOKEN",
    ],
)
def test_a_secret_in_an_odd_place_is_not_shown(flags):
    result = imported("HF_TOKEN=x-hush", f"{SERVER} {flags}")
    assert "hush" not in result.text + result.notes


@pytest.mark.parametrize(
    "flags",
    [
        "--api-key 'hush hush'",
        "--api-key 'hush${A}'",
        "–api-key=hush",
        "--port '8000 --api-key hush'",
        "--tp $(curl -u me:hush https://site)",
    ],
)
def test_no_error_shows_a_secret(flags):
    assert "hush" not in refusal(f"{SERVER} {flags}")


@pytest.mark.parametrize(
    ("lines", "host", "is_open"),
    [
        ([f"{SERVER} --host 0.0.0.0"], "0.0.0.0", True),
        ([SERVER, ROUTER], "0.0.0.0", True),
        ([SERVER, f"{ROUTER} --api-key $KEY"], "0.0.0.0", False),
        ([f"{SERVER} --host 127.0.0.1"], "127.0.0.1", False),
        ([f"{SERVER} --host $(hostname -i)"], "127.0.0.1", False),
    ],
)
def test_a_cluster_that_was_open_stays_so_and_says_it(lines, host, is_open):
    result = imported(*lines)
    assert result.config["server"]["host"] == host
    assert ("with no API key" in result.text) == ("with no API key" in result.notes) == is_open


def test_the_certificate_that_clients_saw_stays():
    flags = "--ssl-certfile /tls/server.pem --ssl-keyfile server.key --enable-ssl-refresh"
    alone = imported(f"{SERVER} {flags}")
    server = alone.config["server"]
    assert (server["tls_certificate"], server["tls_key"]) == ("/tls/server.pem", "server.key")
    assert list(alone.listed) == ["--enable-ssl-refresh"]

    origins = "--cors-allowed-origins http://localhost:3000 https://app.example"
    routed = imported(f"{SERVER} {flags}", f"{ROUTER} --tls-cert-path /r.pem --tls-key-path /r.key {origins}")
    server = routed.config["server"]
    assert (server["tls_certificate"], server["tls_key"]) == ("/r.pem", "/r.key")
    assert server["cors_origins"] == ["http://localhost:3000", "https://app.example"]

    assert "only half of a pair" in refusal(f"{SERVER} --ssl-keyfile server.key")
    assert "not an origin" in refusal(f"{SERVER}\n{ROUTER} --cors-allowed-origins app.example")
