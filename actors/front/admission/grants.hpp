// The requests that were admitted and have not ended.
#pragma once

#include <map>
#include <ranges>

#include "messages/ids.hpp"
#include "messages/page_key.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

using Grant = msg::AdmissionState::Grant;

class Grants {
 public:
  auto begin() const { return grants_.begin(); }
  auto end() const { return grants_.end(); }
  std::size_t size() const { return grants_.size(); }
  const Grant* find(const msg::Attempt& attempt) const {
    const auto found = grants_.find(attempt);
    return found == grants_.end() ? nullptr : &found->second;
  }

  // `front` is as in msg::Attempt.
  const Grant* of_room(std::uint32_t front, std::uint64_t room) const {
    msg::Attempt first;
    first.set_front(front);
    first.set_request(room);
    const auto found = grants_.lower_bound(first);
    return found != grants_.end() && found->first.request() == room ? &found->second : nullptr;
  }

  void add(Grant grant) {
    Grant& added = grants_[grant.attempt()];
    added = std::move(grant);
    if (!added.keys().empty()) by_first_page_[first_page_of(added)] = &added;
  }

  void erase(const msg::Attempt& attempt) {
    const auto erased = grants_.extract(attempt);
    if (erased && !erased.mapped().keys().empty()) by_first_page_.erase(first_page_of(erased.mapped()));
  }

  void set_paused(const msg::Attempt& attempt, bool is_paused) {
    grants_.at(attempt).set_is_paused(is_paused);
  }

  void set_displaced(const msg::Attempt& attempt) { grants_.at(attempt).set_is_displaced(true); }

  // Only these can have a page in common with a prompt that starts with this page.
  auto starting_with(const msg::PageKey& key) const {
    return std::ranges::subrange(by_first_page_.lower_bound({key, 0}),
                                 by_first_page_.upper_bound({key, UINT64_MAX})) |
           std::views::values;
  }

 private:
  using FirstPage = std::pair<msg::PageKey, std::uint64_t>;  // With the room, which has one grant at most.

  static FirstPage first_page_of(const Grant& grant) {
    return {msg::keys_in(grant.keys()).front(), grant.attempt().request()};
  }

  std::map<msg::Attempt, Grant> grants_;
  std::map<FirstPage, const Grant*> by_first_page_;
};

}  // namespace baton::actors
