#include "actors/admission/reuse.hpp"

#include <algorithm>

namespace baton::actors {
namespace {

msg::PageKeys reusable_keys(const msg::Enqueue& request, int page_tokens) {
  return msg::reusable(msg::keys_in(request.keys()), request.prompt_tokens(), page_tokens);
}

Reuse reuse_at(const msg::GroupShape& group, const msg::Enqueue& request, const CacheMap& caches,
               const Grants& grants) {
  const msg::PageKeys keys = reusable_keys(request, group.page_tokens());
  const int on_device = caches.match(group.name(), keys);
  int coming = 0;
  int held = 0;
  for (const auto& [attempt, grant] : grants) {
    const int common = msg::common_pages(keys, msg::keys_in(grant.keys()));
    if (common == 0) continue;
    // With state, a request that has passed the common pages leaves no snapshot there.
    const bool is_of_use = group.state_pages() == 0 || common > on_device;
    if (grant.groups(0) == group.name() && is_of_use) coming = std::max(coming, common);
    if (*grant.groups().rbegin() == group.name()) held = std::max(held, common);
  }
  const int on_host = std::min(request.host_pages(), static_cast<int>(keys.size()));
  // A request that has just found no room counts all its pages, so that a wrong guess here is not repeated.
  return {.device_tokens = on_device * group.page_tokens(),
          .cached_tokens = std::max({caches.resumable(group, keys.first(on_device)), on_host, coming}) *
                           group.page_tokens(),
          .shared_pages = request.found_no_room() ? 0 : std::min(on_device, held)};
}

}  // namespace

std::vector<Option> options_for(const msg::Enqueue& request, std::span<const Capacity> groups,
                                const CacheMap& caches, const Grants& grants) {
  std::vector<Option> options;
  for (const Capacity& group : groups) {
    options.push_back({&group, need_of(request, reuse_at(group.shape(), request, caches, grants))});
  }
  return options;
}

Reuse best_reuse(const msg::Enqueue& request, std::span<const Option> options,
                 std::span<const msg::AdmissionState::Waiting> waiting) {
  Reuse best;
  if (options.empty()) return best;
  for (const auto& [group, need] : options) {
    if (group->prefills()) best.cached_tokens = std::max(best.cached_tokens, need.reuse.cached_tokens);
    if (group->decodes()) best.shared_pages = std::max(best.shared_pages, need.reuse.shared_pages);
  }
  const int page_tokens = options.front().group->shape().page_tokens();
  for (const auto& other : waiting) {
    const int common =
        msg::common_pages(reusable_keys(request, page_tokens), msg::keys_in(other.request().keys()));
    best.cached_tokens = std::max(best.cached_tokens, common * page_tokens);
  }
  return best;
}

}  // namespace baton::actors
