"""A private certificate authority, which issues certificates for the API's port."""

import ssl
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

EC = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
RSA = ["-newkey", "rsa:2048"]


def openssl(*words, **options):
    return subprocess.run(["openssl", *words], check=True, capture_output=True, **options).stdout


@dataclass
class Pair:
    certificate: Path  # The server's, and then that of the intermediate authority.
    key: Path

    @property
    def keys(self):
        """For the config's [server]."""
        return {"tls_certificate": str(self.certificate), "tls_key": str(self.key)}


class Authority:
    """Clients trust only its root, so a server must send the whole chain."""

    def __init__(self, folder):
        self.folder = folder
        self.root = folder / "root.pem"
        for name, signer in [("root", []), ("middle", ["-CA", "root.pem", "-CAkey", "root.key"])]:
            files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
            subject = [
                "-subj",
                f"/CN={name}",
                "-addext",
                "keyUsage=keyCertSign",
            ]  # Python 3.13 insists on it.
            openssl("req", "-x509", *EC, "-nodes", *subject, *files, *signer, cwd=folder)
        self.pair = self.issue("first")
        self.context = self.new_context()

    def new_context(self):
        return ssl.create_default_context(cafile=self.root)

    def issue(self, name, kind=EC, days=30):
        """The certificate is for 127.0.0.1, and has `name` as its common name. With 0 days it has expired."""
        pair = Pair(self.folder / f"{name}.pem", self.folder / f"{name}.key")
        subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        request = openssl("req", "-new", *kind, "-nodes", *subject, "-keyout", pair.key)
        signer = ["-CA", "middle.pem", "-CAkey", "middle.key", "-copy_extensions", "copy"]
        own = openssl("x509", "-req", *signer, "-days", str(days), input=request, cwd=self.folder)
        pair.certificate.write_bytes(own + (self.folder / "middle.pem").read_bytes())
        if days == 0:
            time.sleep(1)  # OpenSSL 3.5 issues none that ends before it starts.
        return pair
