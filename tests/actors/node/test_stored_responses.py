"""A stored response is reached from any gateway, by its own tenant alone, and is never on disk."""

import json
import signal

import pytest
from cluster import fetch
from fleet import on
from named_events import RESPONSES, checked
from tenants import tenant

SECRET = "the password is xyzzy-4711"


def ask(node, method, path="", key="red", **body):
    with node.inside():
        status, text = fetch(node.port, method, RESPONSES + path, body or None, key)
    return status, json.loads(text)


def create(node, **body):
    status, response = ask(
        node, "POST", **{"input": "Go on.", "max_output_tokens": 8, "temperature": 0} | body
    )
    assert status == 200, response
    return checked(RESPONSES, json.dumps(response))


@pytest.fixture
def gateways(fleet, tmp_path):
    tenants = [tenant(tmp_path, name) for name in ("red", "blue")]
    fleet.configure([on("a", "mixed")], fronts="abc", tenants=tenants).start_all()
    return [fleet.nodes[name] for name in "abc"]


def test_a_conversation_moves_between_gateways_and_stays_private(gateways, tmp_path):
    # It is too large for the first answer between gateways, which then gives only its size.
    items = [{"role": "user", "content": SECRET, "note": "x" * 300_000}]
    last = first = create(gateways[1], input=items)
    for node in gateways * 2:
        items += [*last["output"], {"role": "user", "content": "Go on."}]
        last = create(node, previous_response_id=last["id"])
        spelled_out = create(node, input=items, store=False)
        assert last["usage"]["input_tokens"] == spelled_out["usage"]["input_tokens"]
        assert last["output"][0]["content"] == spelled_out["output"][0]["content"]

    for node in gateways:
        assert ask(node, "GET", f"/{first['id']}") == (200, first)
        assert create(node, input=[{"id": first["output"][0]["id"]}])
        assert ask(node, "POST", key="blue", input="Hi", previous_response_id=first["id"])[0] == 400
        assert ask(node, "POST", key="blue", input=[{"id": first["output"][0]["id"]}])[0] == 404
        assert [ask(node, method, f"/{first['id']}", "blue")[0] for method in ("GET", "DELETE")] == [404, 404]
    name, _, secret = first["id"].partition("-")
    assert f"request {name} ended" in gateways[1].log()
    assert ask(gateways[1], "GET", f"/{name}")[0] == 404
    assert ask(gateways[2], "DELETE", f"/{first['id']}")[1]["deleted"]
    assert [ask(node, "GET", f"/{first['id']}")[0] for node in gateways] == [404] * 3

    for node in gateways:
        node.stop()
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert any(b"baton.msg.StoredResponse" in path.read_bytes() for path in files), "no trace was searched"
    for private in (SECRET, secret):
        assert [path for path in files if private.encode() in path.read_bytes()] == []


def test_a_response_outlives_the_coordinator_and_not_its_gateway(gateways):
    first, keeper, asker = gateways
    stored = create(keeper)
    keeper.signal_all(signal.SIGSTOP)
    first.kill("front/router")
    keeper.signal_all(signal.SIGCONT)
    assert ask(asker, "GET", f"/{stored['id']}") == (200, stored)

    first.kill("front/gateway@b")
    first.wait_until_whole()
    for node in gateways[1:]:
        status, body = ask(node, "POST", input="Hi", previous_response_id=stored["id"])
        assert (status, body["error"]["code"]) == (400, "previous_response_not_found")
