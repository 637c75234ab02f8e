// How an operation finds a token's sequence, and that sequence's rows in the pool of pages.
#pragma once

#include <cstddef>
#include <cstdint>

namespace baton::kernels {

inline constexpr int max_tentative_tokens = 16;

// Where a token of a step is in its sequence.
//
// A sequence's tokens may be *tentative*, as drafts are: they give their outputs, and leave the sequence's
// state as it was. To keep the first few, the same operation runs again with a lower `end_position`. The
// tokens from `end_position` on then do nothing, and their outputs mean nothing.
struct TokenPlace {
  std::int32_t position = 0;
  // The range of positions that the sequence has in this step. Its tokens are consecutive rows.
  std::int32_t first_position = 0;
  std::int32_t end_position = 0;
  std::int32_t page_table = 0;   // Where the sequence's pages start in `Places::tables`.
  std::int32_t state_table = 0;  // Where the pages of its state start there.
  // Where the sequence's blocks start in KvWindow::fresh.
  std::int32_t first_fresh_block = 0;
  bool is_tentative = false;  // Only if the sequence has at most `max_tentative_tokens` in the step.

  constexpr int step_tokens() const { return end_position - first_position; }
  constexpr bool takes_part() const { return position < end_position; }
  constexpr bool is_first() const { return position == first_position && takes_part(); }
};

struct Places {
  const TokenPlace* of_tokens = nullptr;
  const std::int32_t* tables = nullptr;

  constexpr const TokenPlace& operator[](int token) const { return of_tokens[token]; }
  constexpr const std::int32_t* pages(int token) const { return tables + of_tokens[token].page_table; }
  constexpr const std::int32_t* state(int token) const { return tables + of_tokens[token].state_table; }
};

// An array of equal rows that is spread over the pages of a page table.
struct PagedRows {
  std::byte* data = nullptr;  // In page 0.
  std::size_t page_stride = 0;
  std::size_t row_bytes = 0;
  int rows_per_page = 1;
  int first_row = 0;

  constexpr std::byte* at(const std::int32_t* table, int row) const {
    const int index = first_row + row;
    return data + table[index / rows_per_page] * page_stride + index % rows_per_page * row_bytes;
  }
};

// A sequence's state that ranks split by head: PagedRows for each head that this rank holds.
struct HeadRows {
  PagedRows of_first_head;
  std::size_t head_stride = 0;  // In bytes.

  constexpr std::byte* at(const std::int32_t* table, int head, int row) const {
    return of_first_head.at(table, row) + head * head_stride;
  }
};

// The sequences of a step, for an operation that takes each one's tokens in order. It skips any listed token
// that is not TokenPlace::is_first(), so a graph can list every token.
struct Sequences {
  const std::int32_t* first_tokens = nullptr;
  int count = 0;
};

}  // namespace baton::kernels
