// Decides which weights a GEMM task prefetches while it multiplies a strip.
//
// The tile loop reads four panels at once, but memory gives Zen 5 a third more in one stream than in four. So
// the task prefetches in address order, a whole section ahead. A section is the whole strip, or a range of
// its columns that fits the L2 cache. After the strip's last section comes the first of the strip that the
// thread gets next.
#pragma once

#include <algorithm>

#include "kernels/cpu/tile_gemm.hpp"

namespace baton::kernels::cpu {

class WeightsAhead {
 public:
  // Both have at most one strip of rows. `upcoming` may have none.
  WeightsAhead(const Matrix& strip, const Matrix& upcoming) : strip_(strip), upcoming_(upcoming) {
    start_section_after(0);
  }

  // The prefetches for a loop that reads `bytes`. `progress` is that loop's share of the work, in bytes of
  // the strip.
  Prefetch take(std::size_t bytes, std::size_t progress) {
    owed_ += static_cast<std::ptrdiff_t>(progress);
    // A loop pays for every prefetch instruction, so at a low rate it is better that most loops have none.
    if (left_ == 0 || owed_ * 4 < static_cast<std::ptrdiff_t>(bytes) || bytes == 0) return {};
    const std::size_t taken = std::min({static_cast<std::size_t>(owed_), left_, bytes});
    const Prefetch prefetch{next_, static_cast<int>((taken * cache_line_bytes + bytes - 1) / bytes)};
    owed_ -= static_cast<std::ptrdiff_t>(taken);
    next_ += taken;
    if ((left_ -= taken) == 0) start_next_run();
    return prefetch;
  }

 private:
  // Of each panel. Two sections take half of a 1 MiB L2 cache.
  static constexpr std::size_t section_bytes = std::size_t{64} << 10;

  static std::size_t panel_bytes(const Matrix& matrix) {
    return bytes_of(matrix.dtype, matrix.columns) * panel_rows;
  }

  void start_section_after(std::size_t offset) {
    const bool is_last = offset + section_bytes >= panel_bytes(strip_);
    matrix_ = is_last ? &upcoming_ : &strip_;
    offset_ = is_last ? 0 : offset + section_bytes;
    panel_ = 0;
    start_next_run();
  }

  // A run is one panel of a section, or all of them if there are no gaps between them.
  void start_next_run() {
    const int panels = matrix_->rows / panel_rows;
    if (panel_ < panels) {
      const std::size_t length = std::min(section_bytes, panel_bytes(*matrix_) - offset_);
      const int run_panels = length == matrix_->panel_stride ? panels : 1;
      next_ = matrix_->data + panel_ * matrix_->panel_stride + offset_;
      left_ = length * run_panels;
      panel_ += run_panels;
    } else if (matrix_ == &strip_) {
      start_section_after(offset_);
    }
  }

  const Matrix& strip_;
  const Matrix& upcoming_;
  const Matrix* matrix_ = nullptr;  // One of the two.
  std::size_t offset_ = 0;          // Of the section, in each panel.
  int panel_ = 0;                   // Of the next run.
  const std::byte* next_ = nullptr;
  std::size_t left_ = 0;  // In the run.
  std::ptrdiff_t owed_ = 0;
};

}  // namespace baton::kernels::cpu
