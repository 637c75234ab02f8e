"""`baton chat`, with a prompt, on a pipe and on a terminal."""

import json
import os
import pty
import select
import shutil
import signal
import socket
import subprocess
import termios
import tty
from subprocess import PIPE

import pytest
from cluster import run_baton
from scripted import FOLDER, PATIENCE, PROGRAMS, chat_prompt, spell, wait_until

CHAT_CLIENT = PROGRAMS / "chat_client"


def chat(*arguments, **options):
    result = subprocess.run([CHAT_CLIENT, *arguments], capture_output=True, timeout=PATIENCE, **options)
    return result.returncode, result.stdout.decode(), result.stderr.decode()


@pytest.mark.parametrize("suffix", ["", "/", "/v1", "/v1/"])
def test_one_answer(server, suffix):
    assert chat(server.url + suffix, b"caf\xe9") == (0, "Hi there\n", "")
    assert server.submitted()[0]["prompt"] == chat_prompt(("user", "caf\ufffd"))


def test_a_pipe_holds_a_conversation(server):
    assert chat(server.url, input=b"\xef\xbb\xbfone\r\n\r\ntwo") == (0, "Hi there\nHi there\n", "")
    expected = chat_prompt(("user", "one"), ("assistant", "Hi there"), ("user", "two"))
    assert server.submitted()[1]["prompt"] == expected


@pytest.mark.parametrize(
    ("recommended", "flags", "expected"),
    [
        ({}, [], (0.2, 0.9)),
        ({"temperature": 0.5}, [], (0.5, 1)),
        ({"do_sample": True}, [], (1, 1)),
        ({}, ["--temperature", "1.5"], (1.5, 0.9)),
        ({"temperature": 0.5}, ["--top-p", "0.25"], (0.5, 0.25)),
    ],
)
def test_a_flag_goes_before_the_models_sampling_and_that_before_the_default(
    start_server, tmp_path, recommended, flags, expected
):
    folder = shutil.copytree(FOLDER, tmp_path / "model")
    (folder / "generation_config.json").write_text(json.dumps(recommended))
    server = start_server(folder=str(folder), api_key="sesame")
    words = ["--url", server.url + "/v1", "--seed", "7", "--max-tokens", "50", *flags, "Hello"]
    assert run_baton("chat", *words, env={"OPENAI_API_KEY": "sesame"}).stdout == "Hi there\n"
    (seen,) = server.submitted()
    assert (seen["temperature"], seen["top_p"]) == pytest.approx(expected)
    assert (seen["seed"], seen["max_new_tokens"]) == (7, 50)


def test_errors_are_one_line(server):
    server.answer_with("overloaded")
    refusal = "baton chat: the server answered 429: as scripted (try again in 7 s)\n"
    assert chat(server.url, "Hello") == (1, "", refusal)
    assert chat(server.url, input=b"one\ntwo\n") == (1, "", refusal)
    server.answer_with(spell("ab"), "failed")
    assert chat(server.url, "Hello") == (1, "ab\n", "baton chat: the answer broke off: as scripted\n")


def test_the_key_comes_from_the_environment(start_server):
    server = start_server(api_key="sesame")
    assert "401" in chat(server.url, "Hello", env={})[2]
    assert chat(server.url, "Hello", env={"OPENAI_API_KEY": "sesame"}) == (0, "Hi there\n", "")


def test_nothing_listens():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        status, output, error = chat(url, "Hello")
    assert (status, output) == (1, "")
    assert url in error and error.count("\n") == 1


def start_answer(server):
    server.answer_with(spell("ab"))
    process = subprocess.Popen([CHAT_CLIENT, server.url, "Hello"], stdout=PIPE, stderr=PIPE)
    assert process.stdout.read(2) == b"ab"
    return process


def test_a_server_that_goes_away_is_an_error(server):
    process = start_answer(server)
    server.tell(finish_ms=0)
    assert b"broke off" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 1


def test_an_answer_that_breaks_off_is_resumed(server):
    process = start_answer(server)
    server.answer_with(spell("abcd"), "end_token")
    server.play(0, "unavailable")
    assert process.communicate(timeout=PATIENCE) == (b"cd\n", b"")
    first, second = server.submitted()
    assert first["seed"] == second["seed"] is not None


def test_ctrl_c_stops_the_answer(server):
    process = start_answer(server)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=PATIENCE) == (b"\n", b"")
    assert process.returncode == 130
    assert wait_until(server.cancelled) == [[0, "hang_up"]]


def test_a_terminal_edits_and_carries_on(server):
    keyboard, terminal = pty.openpty()
    process = subprocess.Popen([CHAT_CLIENT, server.url], stdin=terminal, stdout=terminal, stderr=terminal)

    def expect(text):
        seen = b""
        while not seen.endswith(text):
            assert select.select([keyboard], [], [], PATIENCE)[0], seen
            seen += os.read(keyboard, 1)

    def type_at_prompt(keys):
        expect(b"> ")
        wait_until(lambda: not termios.tcgetattr(terminal)[tty.LFLAG] & termios.ICANON)
        os.write(keyboard, keys.encode())

    try:
        server.answer_with("overloaded")
        type_at_prompt("refused\n")
        expect(b"429")
        server.answer_with(spell("ab"))
        type_at_prompt("afé\x01c\n")  # Ctrl-A goes to the start of the line.
        expect(b"ab")
        process.send_signal(signal.SIGINT)
        server.answer_with(spell("done"), "length")
        type_at_prompt("\x10\n")  # Ctrl-P recalls the last line.
        expect(b"done")
        type_at_prompt("\x04")
        assert process.wait(PATIENCE) == 0
    finally:
        process.kill()
        os.close(keyboard)
        os.close(terminal)
    expected = chat_prompt(("user", "café"), ("assistant", "ab"), ("user", "café"))
    assert server.submitted()[-1]["prompt"] == expected
