// Tunes jemalloc, which `baton` is linked with.
#pragma once

#include <sys/types.h>

#include <cstddef>

// Null in a build with a sanitizer, which brings its own malloc.
extern "C" [[gnu::weak]] int mallctl(const char* name, void* old_value, std::size_t* old_size, void* value,
                                     std::size_t size);

namespace baton::cli {

// By default jemalloc gives freed pages back only during later allocations by the same thread. So a worker
// that goes idle after one huge request would keep that request's memory. Call this before such threads
// start.
inline void return_freed_memory_while_idle() {
  if (mallctl == nullptr) return;
  ssize_t decay_milliseconds = 1000;
  mallctl("arenas.dirty_decay_ms", nullptr, nullptr, &decay_milliseconds, sizeof(decay_milliseconds));
  bool is_on = true;
  mallctl("background_thread", nullptr, nullptr, &is_on, sizeof(is_on));
}

}  // namespace baton::cli
