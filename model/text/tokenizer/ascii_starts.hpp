// Finds where the words start in 64 bytes of ASCII at once, for the patterns in splitters.cpp. Matching word
// by word mispredicts a branch for nearly every word, and this does not.
//
// A mask has bit i for byte i. The first byte must start a word. Each function gives the later starts as far
// as it is sure of them, which may be none, and leaves whatever is rare to the pattern's own matcher.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace baton::model::ascii_starts {

using Mask = std::uint64_t;

inline constexpr std::size_t width = 64;

struct Masks {
  Mask letter = 0;
  Mask digit = 0;
  Mask space = 0;  // U+0020 alone.
  Mask white = 0;
  Mask line_break = 0;
  Mask apostrophe = 0;
  Mask printed = 0;  // Letters, digits and symbols.
  Mask beyond_ascii = 0;

  constexpr Mask other() const { return ~(letter | digit | white); }
};

using Sixteen [[gnu::vector_size(16)]] = signed char;

inline Mask top_bits_of(Sixteen bytes) {
#ifdef __SSE2__
  return static_cast<unsigned>(_mm_movemask_epi8(reinterpret_cast<__m128i>(bytes)));
#else
  Mask mask = 0;
  for (int index = 0; index < 16; ++index) mask |= Mask{bytes[index] < 0} << index;
  return mask;
#endif
}

// Inlined, so that a pattern pays only for the masks that it reads.
[[gnu::always_inline]] inline Masks read_masks(const char* at) {
  Masks masks;
#pragma GCC unroll 4
  for (std::size_t offset = 0; offset < width; offset += sizeof(Sixteen)) {
    Sixteen bytes;
    std::memcpy(&bytes, at + offset, sizeof bytes);
    const Sixteen lower = bytes | 0x20;
    masks.letter |= top_bits_of((lower >= 'a') & (lower <= 'z')) << offset;
    masks.digit |= top_bits_of((bytes >= '0') & (bytes <= '9')) << offset;
    masks.space |= top_bits_of(bytes == ' ') << offset;
    masks.white |= top_bits_of((bytes == ' ') | ((bytes >= '\t') & (bytes <= '\r'))) << offset;
    masks.line_break |= top_bits_of((bytes == '\n') | (bytes == '\r')) << offset;
    masks.apostrophe |= top_bits_of(bytes == '\'') << offset;
    masks.printed |= top_bits_of((bytes > ' ') & (bytes <= '~')) << offset;
    masks.beyond_ascii |= top_bits_of(bytes) << offset;
  }
  return masks;
}

constexpr Mask after(Mask mask) {
  return mask << 1U;
}
constexpr Mask before(Mask mask) {
  return mask >> 1U;
}
constexpr Mask first_of_runs(Mask mask) {
  return mask & ~after(mask);
}

// The starts in white space depend on what ends it, and all other starts depend only on earlier bytes. So the
// starts are sure up to the last byte that is not white and comes before the first `unsure` byte.
constexpr Mask sure_starts(Mask starts, const Masks& masks, Mask unsure) {
  unsure |= masks.beyond_ascii;
  const Mask solid = ~masks.white & ~unsure & (unsure - 1);
  return starts & ~Mask{0} >> std::countl_zero(solid | 1U) & ~Mask{1};
}

// The letters that would make a contraction, if they are the right ones.
constexpr Mask after_apostrophes(Mask starts, const Masks& masks) {
  return after(starts & masks.apostrophe) & masks.letter;
}

constexpr Mask gpt2(const Masks& masks) {
  const Mask runs = first_of_runs(masks.letter) | first_of_runs(masks.digit) | first_of_runs(masks.other());
  const Mask starts =
      (runs & ~after(masks.space)) | first_of_runs(masks.white) | (masks.white & before(~masks.white));
  return sure_starts(starts, masks, after_apostrophes(starts, masks));
}

// The starts that Llama 3's and DeepSeek's patterns share: all but those of digits.
constexpr Mask starts_but_digits(const Masks& masks) {
  const Mask blank = masks.white & ~masks.line_break;
  const Mask symbols = first_of_runs(masks.other()) & ~after(masks.space);
  const Mask letters = first_of_runs(masks.letter) & ~after(blank | symbols);
  // Symbols take the line breaks that follow them. The sum's carry clears each such run of breaks.
  const Mask free_breaks = masks.line_break & (masks.line_break + (after(masks.other()) & masks.line_break));
  return symbols | letters | first_of_runs(free_breaks) | first_of_runs(blank) |
         (blank & before(~masks.white));
}

// `starts_but_digits` takes every run of white space to be line breaks and then blanks.
constexpr Mask breaks_after_blanks(const Masks& masks) {
  return masks.line_break & after(masks.white & ~masks.line_break);
}

template <int MostDigits>
constexpr Mask llama3(const Masks& masks) {
  static_assert(MostDigits == 1 || MostDigits == 3);
  Mask starts = starts_but_digits(masks);
  if constexpr (MostDigits == 1) {
    starts |= masks.digit;
  } else {
    const Mask third_digits = masks.digit & masks.digit << 1U & masks.digit << 2U;
    for (Mask group = first_of_runs(masks.digit); group != 0; group = group << 3U & third_digits)
      starts |= group;
  }
  return sure_starts(starts, masks, breaks_after_blanks(masks) | after_apostrophes(starts, masks));
}

constexpr Mask deepseek(const Masks& masks) {
  const Mask unmatched = masks.digit | ~(masks.printed | masks.white);
  return sure_starts(starts_but_digits(masks), masks, breaks_after_blanks(masks) | unmatched);
}

}  // namespace baton::model::ascii_starts
