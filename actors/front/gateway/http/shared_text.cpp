#include "actors/front/gateway/http/shared_text.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cassert>

namespace baton::http {

// The writer fills the half that is not in force and then advances `version`, so it never waits for a reader.
struct SharedText::Shared {
  struct Half {
    std::size_t size;
    std::array<char, capacity> bytes;
  };

  std::atomic<std::uint64_t> version;
  std::array<Half, 2> halves;
};

SharedText::SharedText(std::string_view text)
    : descriptor_(memfd_create("baton-settings", MFD_CLOEXEC)),
      memory_(kernels::map_for_writing(descriptor_, sizeof(Shared))) {
  replace(text);
}

SharedText::SharedText(int descriptor)
    : descriptor_(descriptor), memory_(kernels::map_for_reading(descriptor, sizeof(Shared))) {}

void SharedText::replace(std::string_view text) {
  assert(text.size() <= capacity);
  Shared::Half& next = shared().halves[(shared().version + 1) % 2];
  next.size = text.copy(next.bytes.data(), capacity);
  ++shared().version;
}

std::optional<std::string> SharedText::take_if_new() {
  std::optional<std::string> text;
  while (taken_version_ !=
         shared().version) {  // If it changes again, the writer may have begun on this half.
    taken_version_ = shared().version;
    const Shared::Half& half = shared().halves[taken_version_ % 2];
    text.emplace(half.bytes.data(), std::min(half.size, capacity));
  }
  return text;
}

SharedText::Shared& SharedText::shared() const {
  return *reinterpret_cast<Shared*>(memory_.get());
}

}  // namespace baton::http
