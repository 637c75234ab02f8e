// The drafter for answers under a grammar, which guesses from the set of tokens that the grammar allows.
//
// A grammar forces bytes and not tokens, and between JSON's values it leaves the whitespace open. So these
// drafts are verified like any others.
#pragma once

#include <cstddef>
#include <unordered_map>

#include "model/speculation/drafter.hpp"

namespace baton::model {

class GrammarDrafter final : public Drafter {
 public:
  DraftSource source() const override { return DraftSource::grammar; }
  void guess(std::span<DraftQuery> queries) override;
  void learn(const DraftQuery& query, Token sampled) override;
  void close(const Sequence& sequence) override { choices_.erase(&sequence); }

 private:
  // What each sequence chose the last time that it had the same choice, by a hash of that choice.
  std::unordered_map<const Sequence*, std::unordered_map<std::size_t, Token>> choices_;
};

}  // namespace baton::model
