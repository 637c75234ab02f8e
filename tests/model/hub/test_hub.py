"""Downloads from a mock hub into a scratch cache, which huggingface_hub shares."""

import hashlib
import json
import os
import pty
import random
import re
import shutil
import subprocess
import time
from email.utils import formatdate
from pathlib import Path

import huggingface_hub
import pytest
from mock_hub import MODEL, MockHub
from paths import BUILD

WEIGHTS = random.Random(1).randbytes(300_000)
METADATA = {"config.json": b"{}", "tokenizer.json": b"[1]", "tokenizer_config.json": b"[2]"}
COMPLETE = {**METADATA, "model.safetensors": WEIGHTS}
INDEX = "model.safetensors.index.json"
OLD_COMMIT = "0123456789" * 4


class User:
    def __init__(self, hub, home):
        self.cache = home / ".cache/huggingface/hub"
        self.blobs = self.cache / "models--acme--tiny-1.5/blobs"
        self.environment = {"HOME": str(home), "HF_ENDPOINT": hub.url + "/"}

    def start(self, name=MODEL, files="all", revision="main", stderr=subprocess.PIPE, **variables):
        command = [BUILD / "tests/model/hub/fetch_model", name, files, revision]
        environment = self.environment | {key: str(value) for key, value in variables.items()}
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True)

    def fetch(self, **options):
        return folder_from(self.start(**options))

    def error(self, **options):
        process = self.start(**options)
        _, errors = process.communicate(timeout=60)
        assert process.returncode == 1
        return errors.splitlines()[-1]

    def leave_partial_weights(self, content):
        self.blobs.mkdir(parents=True)
        (self.blobs / f"{hashlib.sha256(WEIGHTS).hexdigest()}.incomplete").write_bytes(content)


def folder_from(process):
    output, errors = process.communicate(timeout=60)
    assert process.returncode == 0, errors
    return Path(output.rstrip("\n"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def shard(hub, shards):
    del hub.files["model.safetensors"]
    hub.files[INDEX] = json.dumps({"weight_map": dict(enumerate(shards))}).encode()


@pytest.fixture
def hub():
    mock = MockHub({**COMPLETE, "pytorch_model.bin": b"unwanted"})
    yield mock
    mock.close()


@pytest.fixture
def user(hub, tmp_path):
    return User(hub, tmp_path / "José's home")


def test_downloads_only_what_is_needed_and_only_once(hub, user):
    assert contents(user.fetch(files="metadata")) == METADATA
    folder = user.fetch()
    assert contents(folder) == COMPLETE
    hub.requests.clear()
    assert user.fetch() == folder
    assert hub.requests == []


def test_downloads_the_shards_that_the_index_names(hub, user):
    shard(hub, ["a.safetensors", "b.safetensors", "a.safetensors"])
    hub.files |= {"a.safetensors": b"a", "b.safetensors": b"b", "other.safetensors": b"c"}
    assert set(contents(user.fetch())) == {*METADATA, INDEX, "a.safetensors", "b.safetensors"}


def test_replaces_a_deleted_blob(user):
    (user.fetch() / "model.safetensors").resolve().unlink()
    assert contents(user.fetch()) == COMPLETE


def test_huggingface_hub_reads_our_cache(user):
    folder = user.fetch()
    assert huggingface_hub.snapshot_download(MODEL, cache_dir=user.cache, local_files_only=True) == str(
        folder
    )
    absent = huggingface_hub.try_to_load_from_cache(MODEL, "chat_template.jinja", cache_dir=user.cache)
    assert absent is huggingface_hub._CACHED_NO_EXIST
    assert huggingface_hub.scan_cache_dir(user.cache).warnings == []


def test_we_read_the_cache_of_huggingface_hub(hub, user):
    for name in COMPLETE:
        path = huggingface_hub.hf_hub_download(
            MODEL, name, cache_dir=user.cache, endpoint=hub.url, token=False
        )
    folder = Path(path).parent
    assert user.fetch(HF_HUB_OFFLINE="True") == folder
    hub.refusals = [(401, "GatedRepo")]
    assert user.fetch() == folder
    hub.requests.clear()
    assert user.fetch() == folder
    assert {request.method for request in hub.requests} == {"HEAD"}


def test_a_cached_listing_shows_which_files_are_absent(hub, user):
    model = user.fetch().parents[1]
    (model / ".no_exist").rename(model / "trees")
    (model / f"trees/{hub.commit}.json").write_text(json.dumps({"files": dict.fromkeys(COMPLETE, {})}))
    hub.requests.clear()
    user.fetch()
    assert hub.requests == []


@pytest.mark.parametrize(
    ("variable", "below"), [("HF_HUB_CACHE", ""), ("HF_HOME", "hub"), ("XDG_CACHE_HOME", "huggingface/hub")]
)
def test_variables_move_the_cache(user, tmp_path, variable, below):
    assert user.fetch(**{variable: tmp_path / "moved"}).parents[2] == tmp_path / "moved" / below


@pytest.mark.parametrize(("variables", "token"), [({}, "from_file"), ({"HF_TOKEN": "given\r\n"}, "given")])
def test_the_token_goes_to_the_hub_alone(hub, user, variables, token):
    user.cache.mkdir(parents=True)
    (user.cache.parent / "token").write_text("from_file\n")
    user.fetch(**variables)
    seen = {(request.server, request.token) for request in hub.requests}
    assert seen == {("hub", f"Bearer {token}"), ("storage", None)}


def test_resumes_after_each_broken_connection(hub, user):
    hub.cut_after = 70_000
    assert contents(user.fetch()) == COMPLETE
    resumed = [f"bytes={start}-" for start in range(70_000, len(WEIGHTS), 70_000)]
    assert [request.range for request in hub.downloads()] == [None, *resumed]


@pytest.mark.parametrize("honours_range", [True, False])
def test_resumes_an_earlier_run(hub, user, honours_range):
    hub.honours_range = honours_range
    user.leave_partial_weights(WEIGHTS[:1000])
    assert contents(user.fetch()) == COMPLETE
    assert [request.range for request in hub.downloads()] == ["bytes=1000-"]


@pytest.mark.parametrize("length", [1000, 400_000])
def test_starts_over_when_the_earlier_part_is_bad(user, length):
    user.leave_partial_weights(bytes(length))
    assert contents(user.fetch()) == COMPLETE


def test_a_damaged_file_is_not_kept(hub, user):
    hub.damage = True
    assert "model.safetensors arrived damaged" in user.error()
    hub.damage = False
    assert contents(user.fetch()) == COMPLETE


def test_two_at_once_download_once(hub, user):
    user.fetch(files="metadata")
    hub.storage_gate.clear()
    first = user.start()
    while not hub.downloads():
        with pytest.raises(subprocess.TimeoutExpired):
            first.wait(0.01)
    second = user.start()
    assert any(line.startswith("Waiting for another download") for line in second.stderr)
    hub.storage_gate.set()
    assert contents(folder_from(first)) == contents(folder_from(second)) == COMPLETE
    assert len(hub.downloads()) == 1


def test_progress_is_a_bar_only_on_a_terminal(user, tmp_path):
    _, lines = user.start().communicate(timeout=60)
    assert "\nmodel.safetensors: 100% of 300.0 kB" in lines
    assert "\033" not in lines
    screen, terminal = pty.openpty()
    user.fetch(stderr=terminal, HF_HOME=tmp_path / "second")
    os.close(terminal)
    with open(screen, "rb") as shown:
        assert any(b"\rmodel.safetensors " in line and b"#] 100%" in line for line in shown)


def test_a_passing_failure_is_retried(hub, user):
    hub.refusals = [(503, "")]
    assert contents(user.fetch()) == COMPLETE


def test_each_refusal_has_its_message(hub, user):
    assert user.error(name="acme/absent").startswith("model acme/absent not found")
    hub.refusals = [(401, "GatedRepo")]
    assert user.error() == f"{MODEL} is gated: accept its terms at {hub.url}/{MODEL} and set HF_TOKEN"
    assert "cannot keep" in user.error(HF_HOME="/dev/null")
    del hub.files["model.safetensors"]
    assert user.error() == f"{MODEL} on the hub has no model.safetensors, which baton needs"
    hub.close()
    assert first_pause(user)[1].startswith(f"cannot download {MODEL} from {hub.url}: ")


def test_offline_names_what_the_cache_lacks(hub, user):
    user.fetch(files="metadata")
    hub.requests.clear()
    assert "lacks its model.safetensors, and HF_HUB_OFFLINE" in user.error(HF_HUB_OFFLINE=1)
    assert hub.requests == []


@pytest.mark.parametrize("name", ["./model", "/a/b", "a/b/c", "../a", "my model", "a/", "~/a", "a--b", ""])
def test_what_cannot_be_a_hub_name_is_a_missing_folder(hub, user, name):
    assert user.error(name=name) == f"the model folder {name} does not exist"
    assert hub.requests == []


@pytest.mark.parametrize("name", ["../up.safetensors", "sub/a.safetensors", "a?b.safetensors", "run.sh", 7])
def test_an_odd_shard_name_is_refused(hub, user, name):
    shard(hub, [name])
    assert "names a shard that is not a plain" in user.error()


@pytest.mark.parametrize("field", ["commit", "etag"])
def test_an_odd_commit_or_etag_is_refused(hub, user, field):
    setattr(hub, field, "../up")
    assert "no usable commit or ETag" in user.error()
    assert not user.cache.exists()


def refs_of(user):
    refs = user.blobs.with_name("refs")
    return {str(path.relative_to(refs)): path.read_text() for path in refs.rglob("*") if path.is_file()}


@pytest.mark.parametrize("revision", ["v1.0", "refs/pr/7", "a+b#c", OLD_COMMIT])
def test_a_revision_is_fetched_and_kept_as_huggingface_hub_keeps_it(hub, user, revision):
    hub.revisions[revision] = OLD_COMMIT
    folder = user.fetch(revision=revision)
    assert (folder.name, contents(folder)) == (OLD_COMMIT, COMPLETE)
    assert refs_of(user) == ({} if revision == OLD_COMMIT else {revision: OLD_COMMIT})
    options = {"revision": revision, "cache_dir": user.cache, "local_files_only": True}
    assert huggingface_hub.snapshot_download(MODEL, **options) == str(folder)
    hub.requests.clear()
    assert user.fetch(revision=revision) == folder
    assert hub.requests == []
    assert user.fetch().name == hub.commit


@pytest.mark.parametrize("revision", ["v9", "9" * 40, "../main", "a//b", "", "a b"])
def test_a_wrong_revision_is_named(user, revision):
    assert "model.revision" in user.error(revision=revision)
    assert not user.cache.exists()


@pytest.mark.parametrize("lost", [".no_exist", "tokenizer.json", "the old commit"])
def test_metadata_never_moves_a_ref_from_under_its_weights(hub, user, lost):
    folder = user.fetch()
    if lost == ".no_exist":
        shutil.rmtree(user.blobs.with_name(lost))
    else:
        (folder / "tokenizer.json").unlink()
    if lost != "the old commit":
        hub.revisions[hub.commit] = hub.commit
    hub.commit = "1" * 40
    assert (user.fetch(files="metadata") / "tokenizer.json").exists()
    assert refs_of(user) == {"main": folder.name}
    if lost != "the old commit":
        assert user.fetch(HF_HUB_OFFLINE=1) == folder


def test_fetches_every_file_that_a_model_folder_is_read_for(hub, user):
    hub.files |= {
        "special_tokens_map.json": b"[3]",
        "tool_use.jinja": b"tools",
        "hf_quant_config.json": b"[4]",
    }
    folder = user.fetch(files="metadata")
    assert (folder / "hf_quant_config.json").read_bytes() == b"[4]"
    assert (folder / "special_tokens_map.json").read_bytes() == b"[3]"
    assert (folder / "additional_chat_templates/tool_use.jinja").read_bytes() == b"tools"


def first_pause(user):
    with user.start() as process:
        line = process.stderr.readline()
        process.kill()
    seconds, cause = re.fullmatch(r"Trying again in (\d+) s: (.*)\n", line).groups()
    return int(seconds), cause


def test_waits_as_long_as_the_hub_asks(hub, user):
    def pause_after(status, headers):
        hub.refusals, hub.refusal_headers = [(status, "")], headers
        return first_pause(user)[0]

    assert pause_after(408, {}) == 1
    assert pause_after(503, {"Retry-After": "soon"}) == 1
    assert pause_after(503, {"Retry-After": "40"}) == 41
    assert pause_after(429, {"RateLimit": '"resolvers";r=0;t=55', "Retry-After": "3"}) == 56
    assert 200 < pause_after(429, {"Retry-After": formatdate(time.time() + 300, usegmt=True)}) <= 301
    hub.refusals, hub.refusal_headers = [(429, "")], {"Retry-After": "86400"}
    assert user.error().endswith("answered 429, and asks for a wait of 86401 s")


def test_gives_up_after_six_tries(hub, user):
    hub.refusals, hub.refusal_headers = [(429, "")] * 7, {"Retry-After": "0"}
    start = time.monotonic()
    assert user.error().endswith("answered 429")
    assert len(hub.requests) == 6
    assert time.monotonic() - start >= 5
