import pytest
from scripted import END, ScriptedServer, encode


@pytest.fixture
def scheme():
    """A module overrides this to run its tests over TLS."""
    return "http"


@pytest.fixture
def start_server(tmp_path, scheme, request):
    servers = []

    def start(**settings):
        if scheme == "https":
            authority = request.getfixturevalue("authority")
            settings = {"pair": authority.pair, "client_context": authority.context} | settings
        servers.append(ScriptedServer(tmp_path / f"server-{len(servers)}.log", **settings))
        servers[-1].answer_with(encode("Hi there") + [END], "end_token")
        return servers[-1]

    yield start
    for server in servers:
        server.close()
        assert server.process.returncode == 0, server.log()


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client
