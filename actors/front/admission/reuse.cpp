#include "actors/front/admission/reuse.hpp"

#include <algorithm>

#include "actors/protocol/addresses.hpp"

namespace baton::actors {
namespace {

msg::PageKeys reusable_keys(const msg::Enqueue& request, int page_tokens) {
  return msg::reusable(msg::keys_in(request.keys()), request.prompt_tokens(), page_tokens);
}

// The most pages that a request has in common with any request that was admitted to this group.
struct Overlap {
  int being_prefilled = 0;
  int held = 0;
};

// For each of the first `groups` groups of the registry.
std::vector<Overlap> overlaps_with(int groups, msg::PageKeys keys, const Grants& grants) {
  std::vector<Overlap> overlaps(groups);
  if (keys.empty()) return overlaps;
  for (const Grant* grant : grants.starting_with(keys.front())) {
    const int common = msg::common_pages(keys, msg::keys_in(grant->keys()));
    int& being_prefilled = overlaps[grant->accounts(0)].being_prefilled;
    being_prefilled = std::max(being_prefilled, common);
    int& held = overlaps[*grant->accounts().rbegin()].held;
    held = std::max(held, common);
  }
  return overlaps;
}

int pages_on_host(const msg::Enqueue& request, const msg::Group& group) {
  const auto found = std::ranges::find(request.host_pages(), rank_0_of(group).node(), &msg::HostPages::node);
  return found == request.host_pages().end() ? 0 : found->pages();
}

// `on_device` is how many of the request's pages the group has on its devices.
Reuse reuse_at(const Capacity& capacity, const msg::Enqueue& request, const CacheMap& caches, int on_device,
               Overlap overlap) {
  if (on_device == 0 && overlap.being_prefilled == 0 && request.host_pages().empty()) return {};
  const msg::Group& group = *capacity.group;
  const msg::GroupShape& shape = group.shape();
  const msg::PageKeys keys = reusable_keys(request, shape.page_tokens());
  const int on_host = std::min(pages_on_host(request, group), static_cast<int>(keys.size()));
  // For a model with state: a request that is already past the common pages will leave no state checkpoint
  // there.
  const bool is_of_use = shape.state_pages() == 0 || overlap.being_prefilled > on_device;
  const int coming = is_of_use ? overlap.being_prefilled : 0;
  // A request that has just found no capacity counts all its pages, so that a wrong guess here is not
  // repeated.
  return {
      .device_tokens = on_device * shape.page_tokens(),
      .cached_tokens = std::max({caches.resumable(capacity.index, shape.state_pages(), keys.first(on_device)),
                                 on_host, coming}) *
                       shape.page_tokens(),
      .shared_pages = request.found_no_capacity() ? 0 : std::min(on_device, overlap.held)};
}

}  // namespace

std::vector<Option> options_for(const msg::Enqueue& request, const GroupRegistry& registry,
                                const CacheMap& caches, const Grants& grants) {
  const std::vector<Capacity>& groups = registry.capacities();
  std::vector<Option> options;
  if (groups.empty()) return options;
  const msg::PageKeys keys = reusable_keys(request, groups.front().shape().page_tokens());
  const std::vector<int> on_device = caches.match(registry.size(), keys);
  const std::vector<Overlap> overlaps = overlaps_with(registry.size(), keys, grants);
  Need need = need_of(request, {});
  options.reserve(groups.size());
  for (const Capacity& group : groups) {
    need.reuse = reuse_at(group, request, caches, on_device[group.index], overlaps[group.index]);
    options.push_back({&group, need});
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
