"""Holds the tokenizer and the detokenizer to the `tokenizers` library."""

import json
from random import Random

import pytest
import tokenizers
from random_text import random_text
from tokenizer_families import FAMILIES, added


@pytest.fixture(scope="module", params=["smollm2", *FAMILIES])
def folder(request, tmp_path_factory):
    if request.param == "smollm2":
        return request.getfixturevalue("smollm2_text_folder")
    path = tmp_path_factory.mktemp(request.param)
    (path / "tokenizer.json").write_text(json.dumps(FAMILIES[request.param]()))
    return path


@pytest.fixture(scope="module")
def reference(folder):
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    # From version 1.0 on, only a compiled tokenizer encodes.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


@pytest.fixture(scope="module")
def markers(folder):
    return [
        token["content"] for token in json.loads((folder / "tokenizer.json").read_bytes())["added_tokens"]
    ]


@pytest.fixture
def ours(text_driver, folder, reference):
    assert text_driver.call("load_tokenizer", folder=str(folder)) == reference.get_vocab_size()
    return text_driver


def test_random_text_encodes_and_decodes_alike(ours, reference, markers):
    random = Random(1)
    for _ in range(1000):
        text = random_text(random, markers)
        add_special = random.random() < 0.5
        tokens = reference.encode(text, add_special_tokens=add_special).ids
        assert ours.encode(text, add_special) == tokens, ascii(text)
        assert ours.decode(tokens) == reference.decode(tokens), ascii(text)


def test_random_tokens_decode_alike(ours, reference):
    random = Random(2)
    size = reference.get_vocab_size()
    for _ in range(1000):
        # The low ids are special tokens and single bytes, which make broken characters.
        tokens = [random.randrange(random.choice([300, size])) for _ in range(random.randint(0, 12))]
        assert ours.decode(tokens) == reference.decode(tokens), tokens
        spelled = reference.decode(tokens, skip_special_tokens=False)
        assert ours.decode(tokens, keeps_specials=True) == spelled, tokens


def test_a_continuation_adds_up_with_its_prompt(ours, reference):
    random = Random(3)
    prompt = reference.encode("the theme").ids
    for _ in range(100):
        tokens = reference.encode(" " + random_text(random), add_special_tokens=False).ids
        assert ours.decode(prompt) + ours.decode(tokens, continues=True) == reference.decode(prompt + tokens)


@pytest.mark.parametrize("unit", ["e", "E", " ", "\n", " \n", "1", "!", "你", "\u0323\u0301"], ids=ascii)
def test_long_runs_encode_alike(ours, reference, unit):
    text = unit * 3000 + "x"
    assert ours.encode(text) == reference.encode(text, add_special_tokens=False).ids


def test_invalid_utf8_is_replaced_as_python_replaces_it(text_driver):
    random = Random(4)
    edges = bytes.fromhex("00 41 7f 80 8f 90 9f a0 bf c0 c1 c2 df e0 e1 ec ed ee ef f0 f1 f4 f5 ff")
    for _ in range(5000):
        data = random.choices(edges, k=random.randint(0, 8))
        assert text_driver.call("valid_utf8", bytes=data) == bytes(data).decode(errors="replace")


@pytest.mark.parametrize(
    ("family", "config", "starts_with_bos"),
    [
        ("deepseek_v3", {"tokenizer_class": "LlamaTokenizerFast", "add_bos_token": True}, True),
        ("deepseek_v3", {"tokenizer_class": "LlamaTokenizerFast"}, True),
        ("deepseek_v3", {"tokenizer_class": "LlamaTokenizerFast", "add_bos_token": False}, False),
        ("deepseek_v3", {"tokenizer_class": "PreTrainedTokenizerFast"}, False),
        ("qwen", {"tokenizer_class": "Qwen2Tokenizer", "add_bos_token": True}, False),
        ("llama3", {"tokenizer_class": "LlamaTokenizerFast", "add_bos_token": True}, True),
    ],
)
def test_add_bos_token_gives_one_bos(text_driver, tmp_path, family, config, starts_with_bos):
    file = FAMILIES[family]()
    bos = file["added_tokens"][0]
    (tmp_path / "tokenizer.json").write_text(json.dumps(file))
    (tmp_path / "tokenizer_config.json").write_text(
        json.dumps(config | {"bos_token": {"content": bos["content"]}})
    )
    text_driver.call("load_tokenizer", folder=str(tmp_path))
    bare = text_driver.encode("hello")
    assert bos["id"] not in bare
    assert text_driver.encode("hello", add_special=True) == [bos["id"]] * starts_with_bos + bare


def test_tokens_that_only_the_config_names_are_added(text_driver, tmp_path):
    """The ids are those that transformers 5.27 gives."""
    file = FAMILIES["qwen"]()
    think = file["added_tokens"][-1]["id"]
    listed = {
        think + 2: added("<b>"),
        think + 1: added("</think>", False),
        think: added("<think>", rstrip=True),
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(file))
    (tmp_path / "tokenizer_config.json").write_text(
        json.dumps({"added_tokens_decoder": listed, "pad_token": "e"})
    )
    assert text_driver.call("load_tokenizer", folder=str(tmp_path)) == think + 3
    letters = [file["model"]["vocab"][letter] for letter in "eh"]
    tokens = text_driver.encode("<think> eh</think><b>")
    assert tokens == [think, *letters, think + 1, think + 2]
    assert text_driver.decode(tokens) == "h</think>"
