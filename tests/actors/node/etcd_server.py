"""A real etcd of one member, for a cluster's election."""

import shutil
import subprocess

from cluster import wait_until


def make_certificate(folder, name, *options):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
    command = ["openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", f"{name}.pem", *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


class Etcd:
    """It runs on host e. Unless it is plain, it wants TLS, a client's certificate and a password."""

    def __init__(self, network, folder, is_plain=False):
        self.network = network
        self.folder = folder / "etcd"
        self.folder.mkdir(parents=True)
        self.is_plain = is_plain
        self.host = network.address("e")
        self.url = f"{'http' if is_plain else 'https'}://{self.host}:2379"
        self.keys = {"etcd": [self.url]}
        self.process = None
        if not is_plain:
            self.make_credentials()
        self.rebuild()

    def make_credentials(self):
        make_certificate(self.folder, "ca")
        signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        make_certificate(self.folder, "server", *signed, "-addext", f"subjectAltName=IP:{self.host}")
        make_certificate(self.folder, "client", *signed)
        (self.folder / "password").write_text("open sesame\r\n")
        files = {
            "ca_file": "ca.pem",
            "certificate": "client.pem",
            "key": "client.key",
            "password_file": "password",
        }
        self.keys |= {f"etcd_{key}": str(self.folder / name) for key, name in files.items()}
        self.keys["etcd_user"] = "baton"

    def start(self):
        peers = f"http://{self.host}:2380"
        options = {
            "listen-client-urls": self.url,
            "advertise-client-urls": self.url,
            "listen-peer-urls": peers,
        }
        options |= {"initial-advertise-peer-urls": peers, "initial-cluster": f"default={peers}"}
        options |= {"data-dir": "data", "bcrypt-cost": 4}
        if not self.is_plain:
            options |= {"cert-file": "server.pem", "key-file": "server.key", "trusted-ca-file": "ca.pem"}
            options["client-cert-auth"] = "true"
        words = ["etcd", *(f"--{name}={value}" for name, value in options.items())]
        with (self.folder / "log").open("w") as log, self.network.inside("e"):
            self.process = subprocess.Popen(words, cwd=self.folder, stderr=log)
        wait_until(lambda: "serving" in self.log(), self.log)

    def log(self):
        return (self.folder / "log").read_text()

    def control(self, *words):
        tls = [] if self.is_plain else ["--cacert=ca.pem", "--cert=client.pem", "--key=client.key"]
        command = ["etcdctl", f"--endpoints={self.url}", "--dial-timeout=60s", "--command-timeout=60s", *tls]
        with self.network.inside("e"):
            return subprocess.check_output([*command, *words], cwd=self.folder, text=True)

    def rebuild(self):
        """Starts it with no data."""
        self.close()
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        self.start()
        if self.is_plain:
            return
        self.control("role", "add", "baton")
        self.control("role", "grant-permission", "baton", "--prefix=true", "readwrite", "/baton/")
        for user in ("root", "baton"):
            self.control("user", "add", f"{user}:open sesame")
        self.control("user", "grant-role", "baton", "baton")
        self.control("auth", "enable")

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()
