// A text in shared memory, which a node writes and its gateway reads. A new text takes effect with no
// message, and a gateway that restarts finds the last one without reading any file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "kernels/mapping.hpp"

namespace baton::http {

class SharedText {
 public:
  static constexpr std::size_t capacity = 768 << 10;

  explicit SharedText(std::string_view text);
  // Opens the text that another process made. The descriptor stays open until the process ends.
  explicit SharedText(int descriptor);

  int descriptor() const { return descriptor_; }

  // Only one thread of one process may call this.
  void replace(std::string_view text);
  // The text, unless an earlier call has returned it. In each process, only one thread may call this.
  std::optional<std::string> take_if_new();

 private:
  struct Shared;
  Shared& shared() const;

  int descriptor_;
  kernels::Mapping memory_;
  std::uint64_t taken_version_ = 0;
};

}  // namespace baton::http
