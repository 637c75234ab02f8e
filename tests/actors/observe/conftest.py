import threading
from contextlib import ExitStack, suppress

import pytest
from paths import BUILD
from streams import RefusedError


@pytest.fixture
def fake_gpus(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "tests/actors/observe"))


@pytest.fixture
def keep_doing():
    """Repeats an action, with the count of its rounds, on a thread of its own until the test ends."""
    stop = threading.Event()

    def repeat(action):
        round_ = 0
        while not stop.is_set():
            with suppress(RefusedError):
                action(round_ := round_ + 1)

    with ExitStack() as stack:

        def start(action):
            thread = threading.Thread(target=repeat, args=[action])
            thread.start()
            stack.callback(thread.join)
            stack.callback(stop.set)

        yield start
