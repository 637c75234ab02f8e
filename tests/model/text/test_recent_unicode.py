"""Characters that are newer than the system's Unicode tables get the ids that `tokenizers` gives them."""

import json
import unicodedata
from random import Random

import pytest
import tokenizers
from tokenizer_families import byte_letters, byte_level, sequence, split, tokenizer_file


def is_recent(code_point):
    """Python 3.11 has Unicode 14, as PCRE2 has. Two older marks have changed since."""
    return unicodedata.category(chr(code_point)) == "Cn" or code_point == 0x1171E


# Every such character of the first two planes, and a sample of the ideographs beyond them.
RECENT = [chr(point) for point in [*range(0x20000), *range(0x20000, 0x34000, 16)] if is_recent(point)]


def probing_file(*steps, **stages):
    """A tokenizer in which "#" merges with the next byte, unless a word ends between them."""
    letters = byte_letters()
    tokens = letters + ["#" + letter for letter in letters]
    stages |= {"pre_tokenizer": sequence("pretokenizers", *steps, byte_level()), "decoder": byte_level()}
    return json.dumps(tokenizer_file(tokens, [["#", letter] for letter in letters], [], {}, **stages))


@pytest.fixture
def load(text_driver, tmp_path):
    def load_both(*steps, **stages):
        file = probing_file(*steps, **stages)
        (tmp_path / "tokenizer.json").write_text(file)
        text_driver.call("load_tokenizer", folder=str(tmp_path))
        return tokenizers.Tokenizer.from_str(file).compile()

    return load_both


@pytest.fixture(scope="module")
def sample():
    """All of those that the regular expressions of `tokenizers` know, and a few of the rest."""
    sieve = tokenizers.Tokenizer.from_str(probing_file(split(r"\p{Cn}") | {"behavior": "Removed"})).compile()
    known = sieve.decode(sieve.encode("".join(RECENT)).ids)
    assert 4000 < len(known) < len(RECENT) / 4
    return [*known, *RECENT[::40], "\u0363", "a", "7", "\u0301"]


@pytest.mark.parametrize(
    "step",
    [
        *map(
            split, [r"\p{L}", r"\p{N}", r"[\p{M}x]", r"\p{P}", r"\p{S}", r"\d", r"\p{Alphabetic}", r"\p{Mn}"]
        ),
        *map(split, [r"[\p{Lu}\p{Lm}]", r"\p{Ll}", r"#\P{L}", r"[^\P{N}]", r"\p{C}"]),
        {"type": "Digits", "individual_digits": True},
    ],
    ids=lambda step: step.get("pattern", {}).get("Regex", "Digits"),
)
def test_classes(text_driver, load, sample, step):
    reference = load(step)
    characters = RECENT if step["type"] == "Digits" else sample
    text = "".join("#" + character for character in characters)
    is_same = text_driver.encode(text) == reference.encode(text).ids
    assert is_same, [
        ascii(each)
        for each in characters
        if text_driver.encode("#" + each) != reference.encode("#" + each).ids
    ][:20]


def test_nfc(text_driver, load):
    reference = load(normalizer={"type": "NFC"})
    texts = ["".join(f"a\u0315{each}\u0323\u0301" for each in RECENT if each < "\U00020000")]
    random = Random(1)
    # Todhri, Tulu-Tigalari, Gurung Khema and Kirat Rai have letters that compose.
    for points in [
        [0x105C9, 0x105D2, 0x105DA, 0x105E4, 0x307, 0x323, 0x897],
        [*range(0x11382, 0x11392), 0x113B8, 0x113BB, 0x113C2, 0x113C5, *range(0x113C7, 0x113CA), 0x113CE],
        range(0x1611E, 0x16130),
        range(0x16D63, 0x16D6B),
    ]:
        texts.append("".join(chr(random.choice(points)) for _ in range(5000)))
    for index, text in enumerate(texts):
        is_same = text_driver.encode(text) == reference.encode(text).ids
        assert is_same, index
