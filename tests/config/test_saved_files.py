"""A config and a model's files, as people save them."""

import json
import unicodedata

import pytest
from cluster import Cluster, mixed, run_baton, write_config
from safetensors import safe_open
from tiny_model import write_model

TEMPLATE = "{% for message in messages %}\n« {{ message.content }} »\n{% endfor %}\n"


def write_full_model(folder):
    """It has each of the text files that baton reads."""
    write_model(folder)
    shard = (folder / "model.safetensors").rename(folder / "première partie.safetensors")
    with safe_open(shard, "numpy") as tensors:
        index = {"weight_map": dict.fromkeys(tensors.keys(), shard.name)}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2))
    (folder / "generation_config.json").write_text(json.dumps({"top_k": 3}, indent=2))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder


def save_on_windows(file):
    file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")


def chat_with(config):
    cluster = Cluster(config)
    try:
        answer = (
            cluster.wait_until_started()
            .openai()
            .chat.completions.create(
                model="test",
                messages=[{"role": "user", "content": "Hi"}],
                max_tokens=8,
                seed=1,
                logprobs=True,
            )
        )
    finally:
        cluster.stop()
    depend_on_load = {"accepted_prediction_tokens", "rejected_prediction_tokens"}
    return answer.choices, answer.usage.model_dump(exclude={"completion_tokens_details": depend_on_load})


def test_files_from_windows_in_folders_with_accents_give_the_same_answer(tmp_path):
    plain = write_config(tmp_path, write_full_model(tmp_path / "model"), mixed())
    folder = write_full_model(tmp_path / "chez Zoé" / "mon modèle")
    saved = write_config(folder.parent, folder.name, mixed(), cluster={"state_dir": "état du jour"})
    for file in [saved, *folder.glob("*.json"), *folder.glob("*.jinja")]:
        save_on_windows(file)
    assert chat_with(saved) == chat_with(plain)


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_path_with_an_accent_is_taken_as_it_is_written(tmp_path, form):
    name = unicodedata.normalize(form, "modèle")
    write_model(tmp_path / name)
    result = run_baton("check", write_config(tmp_path, f"./{name}", mixed()))
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", "{}".encode("utf-16"), "not UTF-8 text"),
        ("config.json", '{"by": "Zoé"}'.encode("cp1252"), "not UTF-8 text"),
        ("config.json", b'{\r\n"a": 1,\r\n}', "not valid JSON: parse error at line 3"),
        ("model.safetensors.index.json", b"", "it is empty"),
        ("tokenizer.json", b"version https://git-lfs.github.com/spec/v1\n", "run `git lfs pull`"),
        ("chat_template.jinja", TEMPLATE.encode("utf-16"), "not UTF-8 text"),
        ("chat_template.jinja", TEMPLATE.encode("cp1252"), "not UTF-8 text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(tmp_path, name, content, cause):
    (write_full_model(tmp_path / "model") / name).write_bytes(content)
    result = run_baton("up", write_config(tmp_path, "model", mixed()))
    assert result.returncode == 1
    assert name in result.stderr
    assert cause in result.stderr
