// The tokens of resumable streams that have left a group. A client whose gateway has died comes back through
// another gateway, which fetches them, and so need not generate the answer again from its start.
#pragma once

#include <list>
#include <string>
#include <unordered_map>

#include "actors/protocol/time.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class KeptTokens {
 public:
  static constexpr Duration lifetime = std::chrono::seconds(60);
  static constexpr std::int64_t budget = 4 << 20;  // In tokens, which take 16 MiB.

  void add(const std::string& key, const msg::Content& tokens, Time now) {
    if (const auto known = index_.find(key); known != index_.end()) erase(known->second);
    Kept kept;
    kept.set_key(key);
    *kept.mutable_tokens() = tokens;
    kept.set_until((now + lifetime).count());
    push(std::move(kept));
    drop_old(now);
  }

  // Null if they were never here, or are gone.
  const msg::Content* find(const std::string& key, Time now) {
    drop_old(now);
    const auto known = index_.find(key);
    return known == index_.end() ? nullptr : &known->second->tokens();
  }

  void drop_old(Time now) {
    while (!kept_.empty() && (size_ > budget || now >= Time(kept_.front().until()))) erase(kept_.begin());
  }

  void save(msg::OutletsState& state) const { state.mutable_kept()->Assign(kept_.begin(), kept_.end()); }
  void restore(const msg::OutletsState& state) {
    for (const Kept& kept : state.kept()) push(kept);
  }

 private:
  using Kept = msg::OutletsState::Kept;

  // An entry's bookkeeping takes about as much memory as 64 tokens.
  static std::int64_t size_of(const Kept& kept) { return kept.tokens().count() + 64; }

  void push(Kept kept) {
    size_ += size_of(kept);
    const auto added = kept_.insert(kept_.end(), std::move(kept));
    index_[added->key()] = added;
  }

  void erase(std::list<Kept>::iterator kept) {
    size_ -= size_of(*kept);
    index_.erase(kept->key());
    kept_.erase(kept);
  }

  std::list<Kept> kept_;  // Oldest first.
  std::unordered_map<std::string, std::list<Kept>::iterator> index_;
  std::int64_t size_ = 0;
};

}  // namespace baton::actors
