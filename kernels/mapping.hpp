// Mapped host memory, on huge pages where the system grants them: a decode step streams through all the
// weights, and with small pages it misses the TLB every 4 KiB.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace baton::kernels {

using Mapping = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

inline constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;

// All of these functions throw std::system_error when the system refuses.

// Private zeros, which take up memory only as they are touched.
Mapping map_zeros(std::size_t bytes);

// Sizes a new memfd, and maps it to be filled.
Mapping map_for_writing(int fd, std::size_t bytes);

Mapping map_for_reading(int fd, std::size_t bytes);

// Maps a file that other processes also read and write. It touches no page.
Mapping map_shared(int fd, std::size_t bytes);

}  // namespace baton::kernels
