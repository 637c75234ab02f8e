// Preloaded, it lets a test damage the weights, which are otherwise sealed. Each process maps them privately,
// so a write to one rank's memory spoils that rank alone, and a write to the file spoils them all.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>
#include <filesystem>
#include <string>

namespace {

constexpr int all_seals = F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL;

bool is_weights(int descriptor) {
  std::error_code none;
  const auto target = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), none);
  return target.string().starts_with("/memfd:baton-weights");
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
extern "C" int fcntl64(int descriptor, int command, ...) {
  std::va_list rest;
  va_start(rest, command);
  const long argument = va_arg(rest, long);
  va_end(rest);
  if ((command == F_ADD_SEALS || command == F_GET_SEALS) && is_weights(descriptor))
    return command == F_GET_SEALS ? all_seals : 0;
  return static_cast<int>(syscall(SYS_fcntl, descriptor, command, argument));
}

extern "C" void* mmap64(void* address, size_t bytes, int protection, int flags, int descriptor,
                        off64_t offset) noexcept {
  if (descriptor >= 0 && protection == PROT_READ && is_weights(descriptor))
    flags = (flags & ~MAP_SHARED) | MAP_PRIVATE;
  return reinterpret_cast<void*>(syscall(SYS_mmap, address, bytes, protection, flags, descriptor, offset));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
