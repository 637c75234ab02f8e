"""A cluster whose API port speaks TLS."""

import http.client
import json
import socket

from cluster import Cluster
from streams import PATIENCE


class TlsCluster(Cluster):
    scheme = "https"

    def __init__(self, config, authority, **options):
        super().__init__(config, **options)
        self.context = authority.context

    def open(self, method, path, body=None, key=None, **headers):
        """Returns the response, which closes its connection when it has been read."""
        connection = http.client.HTTPSConnection(
            "127.0.0.1", self.port, timeout=PATIENCE, context=self.context
        )
        headers |= {"Connection": "close"} | ({"Authorization": f"Bearer {key}"} if key else {})
        connection.request(method, path, body and json.dumps(body), headers)
        return connection.getresponse()

    def fetch(self, port, method, path):
        if port != self.port:
            return super().fetch(port, method, path)
        response = self.open(method, path)
        return response.status, response.read().decode()

    def certificate_name(self):
        """The common name in the certificate that a new connection gets."""
        plain = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        with self.context.wrap_socket(plain, server_hostname="127.0.0.1") as connection:
            return connection.getpeercert()["subject"][0][0][1]
