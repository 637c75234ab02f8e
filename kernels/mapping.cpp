#include "kernels/mapping.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace baton::kernels {
namespace {

// MADV_COLLAPSE, which glibc 2.36 lacks. From Linux 6.1 it gives a memfd huge pages even where shared memory
// gets none by default. Where it fails, the small pages stay.
constexpr int collapse_advice = 25;

[[noreturn]] void refuse(std::size_t bytes) {
  throw std::system_error(errno, std::generic_category(), fmt::format("cannot map {} bytes", bytes));
}

// Address space that starts on a huge page's edge.
Mapping reserve(std::size_t bytes, int protection) {
  const std::size_t reserved = bytes + huge_page_bytes;
  void* base = mmap(nullptr, reserved, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (base == MAP_FAILED) refuse(bytes);
  void* start = base;
  std::size_t space = reserved;
  std::align(huge_page_bytes, bytes, start, space);
  return {static_cast<std::byte*>(start), [base, reserved](std::byte*) { munmap(base, reserved); }};
}

Mapping map_file(int fd, std::size_t bytes, int protection, int sharing) {
  Mapping mapping = reserve(bytes, PROT_NONE);
  if (mmap(mapping.get(), bytes, protection, sharing | MAP_FIXED, fd, 0) == MAP_FAILED) refuse(bytes);
  return mapping;
}

}  // namespace

Mapping map_zeros(std::size_t bytes) {
  Mapping mapping = reserve(bytes, PROT_READ | PROT_WRITE);
  madvise(mapping.get(), bytes, MADV_HUGEPAGE);
  return mapping;
}

Mapping map_for_writing(int fd, std::size_t bytes) {
  if (ftruncate(fd, static_cast<off_t>(bytes)) != 0) refuse(bytes);
  Mapping mapping = map_file(fd, bytes, PROT_READ | PROT_WRITE, MAP_SHARED);
  // The kernel collapses a range only if it has a page in it. Collapsing now, before the memory is filled,
  // leaves nothing to copy.
  for (std::size_t offset = 0; offset < bytes; offset += huge_page_bytes) mapping.get()[offset] = {};
  madvise(mapping.get(), bytes / huge_page_bytes * huge_page_bytes, collapse_advice);
  return mapping;
}

Mapping map_shared(int fd, std::size_t bytes) {
  return map_file(fd, bytes, PROT_READ | PROT_WRITE, MAP_SHARED);
}

Mapping map_for_reading(int fd, std::size_t bytes) {
  // Older kernels refuse a shared mapping of a sealed memfd. A private mapping that is never written shares
  // the pages just as well.
  return map_file(fd, bytes, PROT_READ, MAP_PRIVATE);
}

}  // namespace baton::kernels
