"""Small tokenizer.json files, trained here, with the pipeline that each model family publishes."""

import functools
import heapq
import itertools
from collections import Counter, defaultdict
from random import Random

from random_text import random_text

MARKER = "▁"
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
DEEPSEEK_V3 = [
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    r"| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
]
QWEN35 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}"
    r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
O200K = "|".join(
    [
        *[
            r"[^\r\n\p{L}\p{N}]?" + word + "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
            for word in (f"{UPPER}*{LOWER}+", f"{UPPER}+{LOWER}*")
        ],
        r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    ]
)
# The kinds of pattern that DeepSeek's earlier models split by.
DEEPSEEK_V2 = ["[\r\n]", r"\s?\p{L}+", "\\s?[!-/:-~\u2018-\u201f]+", r"\s+$", "[一-龥\u0800-一가-\ud7ff]+"]


def byte_letters():
    printed = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    spare = itertools.count(0x100)
    return [chr(byte if byte in printed else next(spare)) for byte in range(256)]


def merged(symbols, pair):
    result = []
    for symbol in symbols:
        if result and (result[-1], symbol) == pair:
            result[-1] += symbol
        else:
            result.append(symbol)
    return result


def train(alphabet, texts, merge_count=1500):
    """Merges the commonest pair again and again. Texts are not cut into words first, so many tokens
    span a place where the pre-tokenizer cuts, and a wrong cut changes the ids."""
    texts = [[letter for letter in text if letter in alphabet] for text in texts]
    counts = Counter(pair for text in texts for pair in itertools.pairwise(text))
    places = defaultdict(set)
    for index, text in enumerate(texts):
        for pair in itertools.pairwise(text):
            places[pair].add(index)
    tokens = dict.fromkeys(alphabet)
    merges = []
    while len(merges) < merge_count:
        for pair in heapq.nlargest(25, counts, key=counts.get):
            if counts[pair] > 0 and "".join(pair) not in tokens:
                merges.append(pair)
                tokens["".join(pair)] = None
            for index in sorted(places.pop(pair, ())):
                counts.subtract(itertools.pairwise(texts[index]))
                texts[index] = merged(texts[index], pair)
                counts.update(itertools.pairwise(texts[index]))
                for new_pair in itertools.pairwise(texts[index]):
                    places[new_pair].add(index)
    return list(tokens), merges


def corpus():
    random = Random(0)
    return [random_text(random, longest=5) for _ in range(4000)]


@functools.cache
def byte_level_vocabulary():
    letters = byte_letters()
    texts = ["".join(letters[byte] for byte in text.encode()) for text in corpus()]
    return train(dict.fromkeys(letters), texts)


@functools.cache
def sentencepiece_vocabulary():
    # Without "<", no merge can spell a <0xNN> token.
    texts = [text.replace(" ", MARKER).replace("<", "") for text in corpus()]
    return train(dict(Counter("".join(texts)).most_common(150)), texts)


def added(content, special=True, **flags):
    defaults = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    return {"content": content, "special": special, **defaults, **flags}


def tokenizer_file(tokens, merges, added_tokens, options, **stages):
    ids = {token: index for index, token in enumerate(tokens)}
    vocabulary = dict(ids)
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": ids.setdefault(token["content"], len(ids)), **token} for token in added_tokens
        ],
        "model": {"type": "BPE", "vocab": vocabulary, "merges": merges, **options},
        **stages,
    }


def sequence(key, *steps):
    return {"type": "Sequence", key: list(steps)}


def split(pattern):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}


def byte_level(add_prefix_space=False, use_regex=False):
    options = {"add_prefix_space": add_prefix_space, "trim_offsets": True, "use_regex": use_regex}
    return {"type": "ByteLevel", **options}


def replace(old, new):
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


def metaspace(prepend_scheme, splits):
    return {"type": "Metaspace", "replacement": MARKER, "prepend_scheme": prepend_scheme, "split": splits}


def frame(file, *items):
    """A TemplateProcessing step. "A" is the text."""
    ids = {token["content"]: token["id"] for token in file["added_tokens"]}
    single = [{"Sequence" if item == "A" else "SpecialToken": {"id": item, "type_id": 0}} for item in items]
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {
            item: {"id": item, "ids": [ids[item]], "tokens": [item]} for item in items if item != "A"
        },
    }


def byte_level_file(steps, added_tokens, extra_tokens=(), options=None, **stages):
    tokens, merges = byte_level_vocabulary()
    tokens = list(dict.fromkeys([*tokens, *extra_tokens]))
    stages = {"pre_tokenizer": sequence("pretokenizers", *steps), "decoder": byte_level(), **stages}
    return tokenizer_file(tokens, [list(pair) for pair in merges], added_tokens, options or {}, **stages)


def llama3():
    steps = [split(WORDS.replace("DIGITS", r"\p{N}{1,3}")), byte_level()]
    specials = [added("<|begin_of_text|>"), added("<|eot_id|>")]
    unmerged = ["Ġhellohello", "thethe", "Ġtheme", "ĠWORLD", "Ġmother", "winningwinning", "Ġx"]
    file = byte_level_file(steps, specials, unmerged, {"ignore_merges": True})
    file["post_processor"] = sequence("processors", byte_level(), frame(file, "<|begin_of_text|>", "A"))
    return file


def qwen():
    steps = [split(WORDS.replace("DIGITS", r"\p{N}")), byte_level()]
    tokens = [added("<|im_start|>"), added("<|im_end|>"), added("<think>", special=False)]
    options = {"continuing_subword_prefix": "", "end_of_word_suffix": "", "dropout": None}
    file = byte_level_file(
        steps, tokens, (), options, normalizer={"type": "NFC"}, post_processor=byte_level()
    )
    file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
    return file


def qwen35():
    tokens = [added("<|im_end|>"), added("<tool_call>", special=False)]
    return byte_level_file([split(QWEN35), byte_level()], tokens, normalizer={"type": "NFC"})


def gpt_oss():
    tokens = [added("<|start|>"), added("<|channel|>"), added("<|return|>")]
    steps = [split(O200K), byte_level()]
    return byte_level_file(steps, tokens, ["ĠWORLD"], {"ignore_merges": True}, post_processor=byte_level())


def deepseek_v3():
    tokens = [added("<\uff5cbegin▁of▁sentence\uff5c>"), added("<\uff5cUser\uff5c>", False, normalized=True)]
    steps = [*map(split, DEEPSEEK_V3), byte_level()]
    return byte_level_file(steps, tokens, normalizer=sequence("normalizers"))


def deepseek_v2():
    steps = [*map(split, DEEPSEEK_V2), {"type": "Digits", "individual_digits": True}, byte_level()]
    return byte_level_file(steps, [added("<|EOT|>", normalized=True)])


def digit_runs():
    return byte_level_file([{"type": "Digits", "individual_digits": False}, byte_level()], [])


def added_token_flags():
    tokens = [
        added("<left>", lstrip=True),
        added("<right>", rstrip=True),
        added("<both>", special=False, lstrip=True, rstrip=True),
        added("<both>x", special=False),
        added("solo", special=False, single_word=True),
        added("re\u0301sume\u0301", normalized=True),
    ]
    steps = [byte_level(add_prefix_space=True, use_regex=True)]
    file = byte_level_file(steps, tokens, normalizer={"type": "NFC"})
    file["post_processor"] = frame(file, "<left>", "A", "<right>", "<left>")
    return file


def sentencepiece_file(byte_fallback=True, fuse_unknown=True, normalized=False, **stages):
    tokens, merges = sentencepiece_vocabulary()
    specials = ["<unk>", "<s>", "</s>"]
    fallback = [f"<0x{byte:02X}>" for byte in range(256)] if byte_fallback else []
    strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    decoder = sequence("decoders", replace(MARKER, " "), {"type": "ByteFallback"}, {"type": "Fuse"}, strip)
    file = tokenizer_file(
        specials + fallback + tokens,
        [" ".join(pair) for pair in merges],
        [added(token, normalized=normalized) for token in specials],
        {"unk_token": "<unk>", "fuse_unk": fuse_unknown, "byte_fallback": byte_fallback},
        **{"decoder": decoder, **stages},
    )
    file["post_processor"] = frame(file, "<s>", "A")
    return file


def llama2(normalized=False):
    normalizer = sequence("normalizers", {"type": "Prepend", "prepend": MARKER}, replace(" ", MARKER))
    return sentencepiece_file(normalized=normalized, normalizer=normalizer)


def llama2_metaspace():
    return sentencepiece_file(pre_tokenizer=metaspace("first", splits=False))


def split_after(text):
    return {"type": "Split", "pattern": {"String": text}, "behavior": "MergedWithPrevious", "invert": False}


def gemma():
    """Its normalizer leaves no space for its pre-tokenizer to split at."""
    decoder = sequence("decoders", replace(MARKER, " "), {"type": "ByteFallback"}, {"type": "Fuse"})
    file = sentencepiece_file(
        normalizer=replace(" ", MARKER), pre_tokenizer=split_after(" "), decoder=decoder
    )
    first = len(file["model"]["vocab"])
    file["added_tokens"] += [{"id": first, **added('<|"|>')}, {"id": first + 1, **added("<turn|>")}]
    return file


def unknown_tokens(prepend_scheme, fuse_unknown):
    step = metaspace(prepend_scheme, splits=True)
    return sentencepiece_file(False, fuse_unknown, pre_tokenizer=step, decoder=step)


FAMILIES = {
    "llama2": llama2,
    "llama2_normalized_specials": functools.partial(llama2, normalized=True),
    "llama2_metaspace": llama2_metaspace,
    "llama3": llama3,
    "qwen": qwen,
    "qwen35": qwen35,
    "gpt_oss": gpt_oss,
    "gemma": gemma,
    "split_after": lambda: byte_level_file([split_after(" "), split_after("he"), byte_level()], []),
    "deepseek_v2": deepseek_v2,
    "deepseek_v3": deepseek_v3,
    "digit_runs": digit_runs,
    "added_token_flags": added_token_flags,
    "fused_unknown_tokens": functools.partial(unknown_tokens, "always", fuse_unknown=True),
    "unknown_tokens": functools.partial(unknown_tokens, "never", fuse_unknown=False),
}
