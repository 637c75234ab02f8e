"""Runs Chromium, which can reach nothing but 127.0.0.1."""

import subprocess

from streams import PATIENCE

FLAGS = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def load_in_chromium(url, folder, *flags):
    """Returns the page's DOM, once the page has loaded."""
    command = ["chromium", *FLAGS, f"--user-data-dir={folder}", *flags, "--dump-dom", url]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=True).stdout
