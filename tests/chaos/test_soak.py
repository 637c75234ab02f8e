"""Random faults under load. No stream may differ from a cold run, and no page may leak.

BATON_SOAK_FAULTS, BATON_SOAK_SEED and BATON_SOAK_MODEL make a longer or another run of it.
"""

import os
import random
import re
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from cluster import run_baton, wait_until
from faults import reset_link, reset_transfers, send_signal
from streams import BrokenStreamError, RefusedError, request

FAULTS = int(os.environ.get("BATON_SOAK_FAULTS", "12"))
SEED = int(os.environ.get("BATON_SOAK_SEED", "0"))
CLIENTS = 6
GROUPS = [{"role": "prefill", "tp": 2}, {"role": "decode", "tp": 2}, {"role": "decode", "tp": 1}]
# Faults come far faster than any real restart budget allows for.
RECOVERY = {"watchdog": "1s", "max_restarts": 1000, "max_attempts": 1000}


class Load:
    """Clients that ask the same few questions over and over, and now and then hang up."""

    def __init__(self, cluster, questions):
        self.cluster = cluster
        self.questions = questions
        self.stop = threading.Event()
        self.front_faults = 0

    def run_client(self, seed):
        chance = random.Random(seed)
        outcomes = Counter()
        try:
            while not self.stop.is_set():
                outcomes[self.ask(chance)] += 1
        finally:
            self.stop.set()
        return outcomes

    def ask(self, chance):
        body, expected = chance.choice(self.questions)
        wanted = chance.randint(1, len(expected)) if chance.random() < 0.2 else len(expected)
        front_faults = self.front_faults
        stream = self.cluster.send(body)
        try:
            stream.read(wanted)
        except RefusedError as refusal:
            assert refusal.status in (429, 503), refusal
            time.sleep(0.05)
            return "refused"
        except (BrokenStreamError, ConnectionError):
            assert front_faults % 2 == 1 or self.front_faults != front_faults, (
                "only the front's death may break it"
            )
            return "broken with the front"
        finally:
            stream.hang_up()
            assert stream.tokens == expected[: len(stream.tokens)]
        return "completed" if wanted == len(expected) else "left"


def strike(cluster, load, chance):
    pids = {path: row["pid"] for path, row in cluster.actors().items()}
    rank = chance.choice([path for path in pids if path[:-1].endswith("/rank-") or path == "hicache"])
    fault = chance.choice(
        ["kill"] * 5 + ["freeze", "pause", "pause", "reset link", "reset transfers", "front", "coordinator"]
    )
    if fault == "coordinator":
        rank, fault = "front/router", "kill"
    if fault == "front":
        load.front_faults += 1  # Odd while it is away.
        send_signal(pids["front"], signal.SIGKILL)
    elif fault == "reset link":
        reset_link(pids[rank], cluster.process.pid)
    elif fault == "reset transfers":
        reset_transfers(pids[rank])
    else:
        send_signal(pids[rank], signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
    if fault == "pause":
        time.sleep(chance.random())
        send_signal(pids[rank], signal.SIGCONT)
    elif fault != "reset transfers":
        victim = "front" if fault == "front" else rank
        wait_until(lambda: cluster.pid(victim) not in (None, pids[victim]), cluster.log)
    cluster.wait_until_whole()
    load.front_faults += load.front_faults % 2
    return fault


def test_soak(start_cluster, cold, model, tmp_path):
    path = os.environ.get("BATON_SOAK_MODEL", model)
    chance = random.Random(SEED)
    bodies = [request(chance.randint(1, 200), chance.randint(2, 60), seed) for seed in range(24)]
    questions = [(body, cold(body, path)) for body in bodies]
    hicache = {
        "host_size": "24MB" if path != model else "400kB",
        "storage_dir": str(tmp_path),
    }  # About 32 pages.
    groups = [group | {"kv_tokens": 1024} for group in GROUPS]
    cluster = start_cluster(groups, path, recovery=RECOVERY, hicache=hicache)
    load = Load(cluster, questions)
    faults = Counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(load.run_client, SEED + index) for index in range(CLIENTS)]
        try:
            while faults.total() < FAULTS and not load.stop.wait(chance.random()):
                faults[strike(cluster, load, chance)] += 1
        finally:
            load.stop.set()
        outcomes = sum((client.result() for client in clients), Counter())

    resumed = len(re.findall(r"cause=length .* attempts=(?!1 )", cluster.log()))
    print(f"faults: {dict(faults)}\nrequests: {dict(outcomes)}, of which {resumed} in several attempts")
    print(f"cached tokens since the front's last start: {cluster.cached_tokens()}")
    assert resumed > 0
    cluster.wait_until_clean()
    assert cluster.answer(request(1000, 20, seed=5)) == cold(request(1000, 20, seed=5), path)
    replay = run_baton("replay", cluster.config.with_name("state") / "traces")
    print(replay.stdout)
    assert replay.returncode == 0, replay.stderr
