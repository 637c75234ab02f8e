"""Ways to hurt the processes of a cluster that the test itself has started."""

import ctypes
import os
import signal
import socket
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from cluster import wait_until

LIBC = ctypes.CDLL(None, use_errno=True)
PTRACE_SEIZE = 0x4206
PTRACE_INTERRUPT = 0x4207
WAIT_FOR_THREADS = 0x40000000
PIDFD_GETFD = 438


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def send_signal(pid, number):
    """The supervisor may have killed it first."""
    with suppress(ProcessLookupError):
        os.kill(pid, number)


def freeze(pid):
    def has_stopped():
        threads = Path(f"/proc/{pid}/task").glob("*/stat")
        return all(") T " in stat.read_text() for stat in threads)

    os.kill(pid, signal.SIGSTOP)
    wait_until(has_stopped)


@contextmanager
def frozen(*pids):
    try:
        for pid in pids:
            freeze(pid)
        yield
    finally:
        for pid in pids:
            send_signal(pid, signal.SIGCONT)


def stick_thread(pid, name):
    """Stops one thread for as long as its process lives. It must be idle, so that it holds no lock."""
    (thread,) = [task for task in Path(f"/proc/{pid}/task").iterdir() if name in (task / "comm").read_text()]
    wait_until(lambda: ") S " in (thread / "stat").read_text())

    def trace(thread_id):
        checked(LIBC.ptrace(PTRACE_SEIZE, thread_id, None, None))
        checked(LIBC.ptrace(PTRACE_INTERRUPT, thread_id, None, None))
        # The process cannot be reaped until its tracer has seen this thread die.
        while os.WIFSTOPPED(os.waitpid(thread_id, WAIT_FOR_THREADS)[1]):
            pass

    threading.Thread(target=trace, args=[int(thread.name)], daemon=True).start()
    wait_until(lambda: ") t " in (thread / "stat").read_text())


def sockets_of(pid):
    """Yields a copy of each, which shares its connection."""
    process = os.pidfd_open(pid)
    try:
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if str(link.readlink()).startswith("socket:"):
                    copy = checked(LIBC.syscall(PIDFD_GETFD, process, int(link.name), 0))
                    with socket.socket(fileno=copy) as connection:
                        yield connection
    finally:
        os.close(process)


def reset_link(pid, peer):
    """Ends the connection that carries actors' messages between two processes, and leaves both alive."""
    links = 0
    for connection in sockets_of(pid):
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        if connection.family == socket.AF_UNIX and ctypes.c_int.from_buffer_copy(credentials).value == peer:
            connection.shutdown(socket.SHUT_RDWR)
            links += 1
    assert links > 0


def reset_transfers(pid):
    """Ends the connections that carry a rank's KV."""
    for connection in sockets_of(pid):
        listens = connection.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
        if not listens and any(
            str(end).endswith(".kv") for end in (connection.getsockname(), connection.getpeername())
        ):
            connection.shutdown(socket.SHUT_RDWR)
