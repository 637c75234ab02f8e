// The drafters that look a sequence's last tokens up in a text: its own tokens, the client's prediction, or
// earlier answers.
#pragma once

#include <list>
#include <map>
#include <string>
#include <unordered_map>

#include "model/speculation/drafter.hpp"
#include "model/speculation/ngram_index.hpp"

namespace baton::model {

class SuffixDrafter final : public Drafter {
 public:
  DraftSource source() const override { return DraftSource::suffix; }
  void guess(std::span<DraftQuery> queries) override;
  void close(const Sequence& sequence) override { lookups_.erase(&sequence); }

 private:
  struct Lookup {
    NgramIndex index;
    int offset = 0;
  };

  std::unordered_map<const Sequence*, Lookup> lookups_;
};

class PredictionDrafter final : public Drafter {
 public:
  DraftSource source() const override { return DraftSource::prediction; }
  void guess(std::span<DraftQuery> queries) override;
  void close(const Sequence& sequence) override { lookups_.erase(&sequence); }

 private:
  struct Lookup {
    explicit Lookup(const Sequence& sequence);

    // The end of the prompt and then the prediction, so that the answer's first token has a long match too.
    std::vector<Token> text;
    NgramIndex index;
    int offset = 0;
  };

  std::unordered_map<const Sequence*, Lookup> lookups_;
};

// A client can see which drafts were accepted, and so could read what the drafts came from. So each scope has
// a text of its own, and a sequence without a scope neither adds to a text nor reads one.
class HistoryDrafter final : public Drafter {
 public:
  static constexpr std::size_t most_scope_tokens = 1 << 16;
  static constexpr std::size_t most_tokens = 1 << 20;  // With their indexes, up to 40 MiB.

  DraftSource source() const override { return DraftSource::history; }
  void guess(std::span<DraftQuery> queries) override;
  void close(const Sequence& sequence) override;
  void forget();

 private:
  struct Scope {
    std::string name;
    std::vector<Token> text;
    NgramIndex index;

    // Even a short text has an index of some size.
    std::size_t weight() const { return text.size() + 64; }
  };

  struct Tenant {
    std::list<Scope> scopes;  // The one with the newest answer comes first.
    std::size_t weight = 0;
  };

  void add(Tenant& tenant, const std::string& name, std::span<const Token> answer);
  void drop_a_scope();

  std::map<std::string, Tenant> tenants_;
  std::unordered_map<std::string, std::list<Scope>::iterator> by_name_;
  std::size_t weight_ = 0;
  std::unordered_map<const Sequence*, int> offsets_;
};

}  // namespace baton::model
