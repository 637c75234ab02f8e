#include "actors/hicache/host_pool.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cassert>
#include <system_error>

namespace baton::actors {

int make_host_pool(const msg::TierShape& tiers) {
  const int pool = memfd_create("baton-hicache", MFD_CLOEXEC);
  if (pool >= 0 && ftruncate(pool, tiers.page_bytes() * tiers.host_pages()) == 0) return pool;
  throw std::system_error(errno, std::generic_category(), "cannot make the host cache's memory");
}

HostPool::HostPool(int descriptor, const msg::TierShape& tiers)
    : page_bytes_(tiers.page_bytes()),
      pages_(tiers.host_pages()),
      memory_(pages_ == 0 ? nullptr : kernels::map_shared(descriptor, page_bytes_ * pages_)) {}

std::span<std::byte> HostPool::slot(int number) const {
  assert(number >= 0 && number < pages_);
  return {memory_.get() + number * page_bytes_, page_bytes_};
}

}  // namespace baton::actors
