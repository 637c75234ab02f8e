"""Which web pages may call the API, and what their browsers are told."""

import json

import pytest
from scripted import CHAT, http_request, read_error, read_head

APP = "https://app.example"
PLAIN = {"prompt": "Hello"}
KEY = "Authorization: Bearer user\r\n"
FROM_APP = f"Origin: {APP}\r\nSec-Fetch-Site: cross-site\r\n"
SDK_HEADERS = (
    "anthropic-version,authorization,content-type,last-event-id,traceparent,x-api-key,x-stainless-os"
)


def preflight(origin=APP, names=SDK_HEADERS, more=""):
    asks = f"Access-Control-Request-Method: DELETE\r\nAccess-Control-Request-Headers: {names}\r\n"
    return f"OPTIONS {CHAT} HTTP/1.1\r\nOrigin: {origin}\r\n{asks}{more}\r\n".encode()


def allowed_origin(response):
    return response.getheader("Access-Control-Allow-Origin")


def test_a_preflight_needs_no_key_and_leaves_its_connection_open(start_server):
    server = start_server(origins=["http://localhost:3000", APP], api_key="user")
    connection = server.send(preflight(more="Access-Control-Request-Private-Network: true\r\n"))
    response = read_head(connection)
    assert (response.status, allowed_origin(response), response.read()) == (200, APP, b"")
    assert response.getheader("Access-Control-Allow-Headers") == SDK_HEADERS
    assert "DELETE" in response.getheader("Access-Control-Allow-Methods")
    assert response.getheader("Access-Control-Allow-Private-Network") == "true"
    assert response.getheader("Vary").startswith("Origin")
    connection.sendall(http_request(PLAIN, headers=KEY))
    response = read_head(connection)
    assert (response.status, allowed_origin(response), response.getheader("Vary")) == (200, None, "Origin")


def test_only_names_of_headers_are_repeated(start_server):
    response = read_head(start_server(origins=[APP]).send(preflight(names='a: "b"; café')))
    assert (response.status, response.getheader("Access-Control-Allow-Headers")) == (200, None)


def test_every_response_to_a_listed_origin_names_it(start_server):
    server = start_server(origins=[APP], api_key="user", body_bytes=1000, body_ms=50)
    headers = FROM_APP + KEY
    responses = [
        (200, server.post(PLAIN, headers=headers)),
        (200, server.post(PLAIN | {"stream": True}, headers=headers)),
        (200, server.get("/health", FROM_APP)),
        (400, server.post(b"{", headers=headers)),
        (401, server.post(PLAIN, headers=FROM_APP)),
        (404, server.get("/nothing", headers)),
        (405, server.get(CHAT, headers)),
        (408, read_head(server.send(http_request(PLAIN, headers=headers)[:-1]))),
        (413, server.post(b"x" * 1001, headers=headers)),
    ]
    server.answer_with("overloaded")
    responses.append((429, server.post(PLAIN, headers=headers)))
    for status, response in responses:
        assert (response.status, allowed_origin(response), response.getheader("Vary")) == (
            status,
            APP,
            "Origin",
        )
        exposed = response.getheader("Access-Control-Expose-Headers").split(", ")
        assert {"Retry-After", "X-Request-ID", "x-ratelimit-reset-tokens"} <= set(exposed)


def test_a_page_can_read_that_all_connections_are_in_use(start_server):
    server = start_server(origins=[APP], connections=1)
    server.send(b"")
    response = read_head(server.send(preflight()))
    assert (response.status, response.getheader("Connection")) == (200, "close")
    response = server.post(PLAIN, headers=FROM_APP)
    assert (response.status, allowed_origin(response)) == (429, APP)


def test_a_star_allows_any_origin_without_repeating_it(start_server):
    server = start_server(origins=["*"])
    for origin in (APP, "null"):
        assert allowed_origin(read_head(server.send(preflight(origin)))) == "*"
        response = server.post(PLAIN, headers=f"Origin: {origin}\r\n")
        assert (response.status, allowed_origin(response)) == (200, "*")


@pytest.mark.parametrize("origins", [[], [APP]], ids=["none", "another"])
def test_other_pages_can_neither_read_nor_act(start_server, origins):
    server = start_server(origins=origins)
    for origin in (f"{APP}.test", f"{APP}:8443", "http://app.example", "https://myapp.example", "null", "*"):
        page = f"Host: app.example:30000\r\nOrigin: {origin}\r\nContent-Type: text/plain\r\n"
        for response in (read_head(server.send(preflight(origin))), server.post(PLAIN, headers=page)):
            assert (response.status, allowed_origin(response)) == (403, None)
            error = json.load(response)["error"]
            assert error["code"] == "origin_not_allowed" and f"{origin} may not" in error["message"]
    for site in ("cross-site", "same-site"):  # As for an image, which has no Origin.
        assert server.get("/flush_cache", f"Sec-Fetch-Site: {site}\r\n").status == 403
    saved_password = "Origin: null\r\nAuthorization: Basic dTpw\r\n"
    assert read_error(server.send(http_request(PLAIN, headers=saved_password)))[0] == 403
    assert server.submitted() == []


def test_programs_and_pages_of_the_apis_own_origin_need_no_listing(server):
    for headers in [
        "Sec-Fetch-Mode: cors\r\n",  # Node's fetch().
        "Sec-Fetch-Site: none\r\n",  # An address that was typed in.
        f"Host: baton\r\nOrigin: {APP}\r\nSec-Fetch-Site: same-origin\r\n",
        "Host: gpu-1:8080\r\nOrigin: http://gpu-1:8080\r\n",
        "Host: baton\r\nX-Forwarded-Host: gpu-1:8080, inner\r\nOrigin: http://gpu-1:8080\r\n",
        # From behind a proxy that has answered the preflight.
        FROM_APP + "Content-Type: application/json; charset=utf-8\r\n",
        FROM_APP + KEY,
    ]:
        response = server.post(PLAIN, headers=headers)
        assert (response.status, allowed_origin(response)) == (200, None), headers
