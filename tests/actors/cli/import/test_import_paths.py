"""Paths: each is read from the folder, and through the volumes, of the program that named it."""

import pytest
from importing import SERVER, imported

START = "python -m sglang.launch_server"
LOCAL = f"{START} --model-path ./m"
DOCKER = "docker run -v /srv/secrets:/secrets"


@pytest.mark.parametrize(
    ("script", "path"),
    [
        (f"cd /x; {LOCAL}", "/x/m"),
        (f"cd /x/y || exit 1; cd ../z/ && {LOCAL}", "/x/z/m"),
        (f"cd /x; {START} --model-path m", "/x/m"),
        (f"cd /x; {START} --model-path a/b/m", "/x/a/b/m"),
        (f"cd /x; {START} --model-path $PWD/m", "/x/m"),
        (f"D=$(cd /x && pwd); cd /y; {START} --model-path $D/m", "/x/m"),
        (f"cd /x; {START} --model-path /y/m", "/y/m"),
        (f"cd /x; {SERVER}", "org/m"),
        (f"cd x; {LOCAL}", "./x/m"),
        (f"cd; {LOCAL}", "~/m"),
        (f"cd /x; (cd /y); {LOCAL}", "/x/m"),
        (f"cd /x; cd /y; cd -; {LOCAL}", "/x/m"),
        (f"pushd /x; pushd /y; popd; {LOCAL}", "/x/m"),
        (f'cd /x; cd "$(dirname "$0")"; {LOCAL}', "./m"),
        (f"cd /x; ssh h {LOCAL}", "./m"),
        (f"ssh h 'cd /x && {LOCAL}'", "/x/m"),
        (f"env -C /x {LOCAL}", "/x/m"),
        (f"[Service]\nExecStart={LOCAL}\nWorkingDirectory=-/x", "/x/m"),
        (f"docker run -w /in -v /x:/in image {LOCAL}", "/x/m"),
        (f"docker run -w /in -v $DATA:/in image {SERVER}", "org/m"),
        (f"cd /x; docker run -v ./y:/in image bash -c 'cd /in; {LOCAL}'", "/x/y/m"),
    ],
)
def test_the_models_path(script, path):
    assert imported(script).config["model"]["path"] == path


def test_a_folder_that_exists_is_no_name_on_the_hub(tmp_path):
    (tmp_path / "org/m").mkdir(parents=True)
    model = imported(f"cd {tmp_path}", SERVER).config["model"]
    assert (model["path"], model["name"]) == (f"{tmp_path}/org/m", "org/m")


def test_the_template_and_the_storage_follow_the_folder():
    result = imported(
        "cd /x",
        f"SGLANG_HICACHE_FILE_BACKEND_STORAGE_DIR=pages {SERVER} --chat-template t/chat.jinja"
        " --enable-hierarchical-cache --hicache-size 1 --hicache-storage-backend file",
    )
    assert result.config["model"]["chat_template"] == "/x/t/chat.jinja"
    assert result.config["hicache"]["storage_dir"] == "/x/pages"
    assert "PWD" not in result.text


@pytest.mark.parametrize(
    ("script", "path"),
    [
        (f"cd /x; {SERVER} --api-key $(cat key)", "/x/key"),
        (f"{SERVER} --api-key $(cd /x && cat key)", "/x/key"),
        (f"cd /x; K=$(<key); cd /y; {SERVER} --api-key $K", "/x/key"),
        (f"cd /x; {SERVER} --api-key $(tr -d '\\n' < key)", "/x/key"),
        (f"[Service]\nWorkingDirectory=/x\nExecStart=sh -c '{SERVER} --api-key $(cat key)'", "/x/key"),
        (f"{DOCKER} image bash -c '{SERVER} --api-key $(cat /secrets/key)'", "/srv/secrets/key"),
        (f"{DOCKER} -w /secrets image sh -c '{SERVER} --api-key $(cat key)'", "/srv/secrets/key"),
        (
            f"{DOCKER} --name c image; docker exec c sh -c '{SERVER} --api-key $(cat /secrets/key)'",
            "/srv/secrets/key",
        ),
        # Here the host's shell reads the file.
        (f"{DOCKER} image {SERVER} --api-key $(cat /secrets/key)", "/secrets/key"),
    ],
)
def test_a_keys_file(script, path):
    assert imported(script).config["server"]["api_key_file"] == path
