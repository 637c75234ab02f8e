// What the injected faults excuse. Baton may restart a group, or give up on a request, only with such cause.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "actors/protocol.hpp"
#include "actors/sim/process.hpp"

namespace baton::sim {

class Blame {
 public:
  // For something after which the group of this process cannot go on.
  void break_group(const msg::Process& member) { silence(member, forever); }
  // The supervisor may not hear from this process for that long.
  void silence(const msg::Process& member, Duration duration) { silence_[key_of(member)] += duration; }
  Duration silence_of(const msg::Process& member) const {
    const auto found = silence_.find(key_of(member));
    return found == silence_.end() ? Duration::zero() : found->second;
  }

  // A hand-off can now fail or time out, any number of times.
  void trouble_handoffs() { handoffs_troubled_ = true; }
  bool handoffs_troubled() const { return handoffs_troubled_; }

  // Such restarts are counted apart, since they must not cost other requests their last attempt.
  void poison(const msg::Process& rank) {
    break_group(rank);
    poisonings_ += 1;
  }
  int poisonings() const { return poisonings_; }

  static constexpr Duration forever = 24h;

 private:
  // One incarnation of a group, or of the front.
  using Key = std::pair<std::string, std::uint32_t>;

  static Key key_of(const msg::Process& member) { return {std::string(group_of(member)), member.counter()}; }

  std::map<Key, Duration> silence_;
  bool handoffs_troubled_ = false;
  int poisonings_ = 0;
};

}  // namespace baton::sim
