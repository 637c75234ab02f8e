// What each tenant holds of some groups: sequence slots and KV pages.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string_view>

#include "messages/group.pb.h"

namespace baton::actors {

struct Holding {
  double slots = 0;
  double pages = 0;
  double prompt_tokens = 0;  // That are in no step yet.

  Holding operator+(Holding other) const {
    return {slots + other.slots, pages + other.pages, prompt_tokens + other.prompt_tokens};
  }
  Holding operator*(double factor) const { return {slots * factor, pages * factor, prompt_tokens * factor}; }
  Holding operator-(Holding other) const { return *this + other * -1; }
  Holding& operator+=(Holding other) { return *this = *this + other; }
  Holding& operator-=(Holding other) { return *this = *this - other; }
};

// A prefix that several sequences share counts for the first of them only.
inline Holding holding_of(const msg::SequenceLoad& sequence) {
  return {1, static_cast<double>(sequence.pages() - sequence.shared_pages()),
          static_cast<double>(sequence.prompt_left())};
}

// The names refer to the registry's loads, and are valid until it changes.
using TenantHoldings = std::map<std::string_view, Holding>;

struct Holdings {
  Holding capacity;
  TenantHoldings by_tenant;

  Holding of(std::string_view tenant) const {
    const auto found = by_tenant.find(tenant);
    return found == by_tenant.end() ? Holding() : found->second;
  }

  // The dominant share: the part of the slots or of the pages, whichever is more.
  double part_of(Holding held) const {
    return std::max(held.slots / std::max(capacity.slots, 1.0), held.pages / std::max(capacity.pages, 1.0));
  }
};

}  // namespace baton::actors
