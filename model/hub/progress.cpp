#include "model/hub/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

namespace baton::model {
namespace {

using namespace std::chrono_literals;

std::string size_text(double bytes) {
  if (bytes >= 1e9) return fmt::format("{:.2f} GB", bytes / 1e9);
  if (bytes >= 1e6) return fmt::format("{:.1f} MB", bytes / 1e6);
  return fmt::format("{:.1f} kB", bytes / 1e3);
}

}  // namespace

ProgressBar::ProgressBar(std::string name, std::optional<std::uint64_t> total_bytes,
                         std::uint64_t first_bytes)
    : name_(std::move(name)),
      total_bytes_(total_bytes.value_or(0)),
      first_bytes_(first_bytes),
      is_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (is_terminal_ && is_drawn_) std::cerr << '\n';
}

void ProgressBar::show(std::uint64_t bytes) {
  const Clock::time_point now = Clock::now();
  const int percent =
      total_bytes_ == 0 ? 0 : static_cast<int>(std::min(bytes, total_bytes_) * 100 / total_bytes_);
  const bool has_ended = percent == 100 && shown_percent_ < 100;
  const bool bar_is_due = !is_drawn_ || now - shown_at_ >= 100ms;
  const bool line_is_due = now - shown_at_ >= (percent / 10 > shown_percent_ / 10 ? 1s : 30s);
  if (!has_ended && !(is_terminal_ ? bar_is_due : line_is_due)) return;
  is_drawn_ = true;
  shown_at_ = now;
  shown_percent_ = percent;
  draw(bytes, percent, now);
}

// A bar fits in 80 columns.
void ProgressBar::draw(std::uint64_t bytes, int percent, Clock::time_point now) const {
  const double seconds = std::max(std::chrono::duration<double>(now - started_).count(), 1e-3);
  const auto fetched = static_cast<double>(bytes - std::min(bytes, first_bytes_));
  const std::string amount =
      total_bytes_ == 0 ? size_text(static_cast<double>(bytes))
                        : fmt::format("{:3}% of {}", percent, size_text(static_cast<double>(total_bytes_)));
  const std::string status = fmt::format("{}, {}/s", amount, size_text(fetched / seconds));
  if (is_terminal_) {
    std::cerr << fmt::format("\r{:<26.26} [{:<20}] {}\033[K", name_, std::string(percent / 5, '#'), status);
  } else {
    std::cerr << fmt::format("{}: {}\n", name_, status);
  }
}

}  // namespace baton::model
