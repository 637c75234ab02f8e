"""Seeded text that is hard on tokenizers and templates."""

import unicodedata

PHRASE_GROUPS = [
    "the theme then there other mother in inner winning hello Hello WORLD world token tokens",
    "don't I'M we'Re they've he'll she'd it's IT'S it'\u017f x_y camelCase naïve café straße",
    "привет мир λόγος שלום مرحبا नमस्ते สวัสดี 你好世界 ひらがな カタカナ 한국어",
    "0 7 42 123 1234 1234567 3.14 ٣٤٥ ½ Ⅷ ２０ ² ... !? -- == () {} </ <0x41> $a #tag @me \\n ' \"",
    "😀 👩\u200d👩\u200d👧 🇫🇷 ❤\ufe0f 👍🏽 ▁ ▁▁ Ġ \ufffd \ufeff",
    "e\u0301 a\u0323\u0302 a\u0302\u0323 \u212b \u0958 \u1100\u1161\u11a8 \uac00\u11a7 \u0344 \u0b47\u0b3e",
]
PHRASES = " ".join(PHRASE_GROUPS).split(" ")

SPACES = [" "] * 12 + ["  ", "    ", "\n", "\n\n", "\r\n", " \n ", "\t"]
ODD_SPACES = "\v\f\r\x1c\x1f\x85\xa0\u1680\u180e\u2003\u200b\u2028\u2029\u202f\u205f\u3000"

BLOCKS = [
    (0x0000, 0x007F),  # ASCII, with its control characters
    (0x0080, 0x024F),  # Latin
    (0x0300, 0x036F),  # Combining marks
    (0x0370, 0x06FF),  # Greek to Arabic
    (0x0900, 0x0FFF),  # Indic to Tibetan
    (0x1100, 0x11FF),  # Hangul's letters
    (0x1E00, 0x2BFF),  # Accents, punctuation, numbers and symbols
    (0x3000, 0x33FF),  # Kana
    (0x4E00, 0x9FFF),  # Han
    (0xAC00, 0xD7A3),  # Hangul's syllables
    (0xE000, 0xFFFF),  # Private use and compatibility forms
    (0x10000, 0x2FFFF),
]


def random_character(random, block):
    """One that Unicode 3.2 has, so that no library's tables are too old for it."""
    while True:
        character = chr(random.randint(*block))
        if unicodedata.ucd_3_2_0.category(character) != "Cn":
            return character


def random_fragment(random, markers):
    choice = random.random()
    if choice < 0.35:
        return random.choice(PHRASES)
    if choice < 0.65:
        return random.choice(SPACES)
    if choice < 0.72:
        return random.choice(ODD_SPACES)
    if choice < 0.75:
        return random.choice(PHRASES + SPACES) * random.randint(2, 20)
    if choice < 0.85 and markers:
        marker = random.choice(markers)
        return marker if random.random() < 0.8 else marker[:-1]
    block = random.choice(BLOCKS)
    return "".join(random_character(random, block) for _ in range(random.randint(1, 5)))


def random_text(random, markers=(), longest=30):
    """`markers`, such as special tokens, turn up in it whole and cut short."""
    return "".join(random_fragment(random, markers) for _ in range(random.randint(0, longest)))
