// The groups that each node's config names. A simulated operator edits them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "actors/sim/random.hpp"
#include "messages/supervision.pb.h"

namespace baton::sim {

class Lineups {
 public:
  explicit Lineups(const std::vector<msg::GroupShape>& groups);

  // `node` is as in the config.
  msg::Lineup of(const std::string& node) const;
  // As `of`, but with a mistake if one was made. The operator then takes the mistake back.
  msg::Lineup read(const std::string& node);

  // Adds, removes, renames or resizes a group, or changes its role. Every request that fitted before still
  // does. Says what it did.
  std::string edit(const std::string& node, Random& random);

  static bool can_start(const msg::GroupShape& group) { return group.chunk_tokens() > 0; }

 private:
  struct Listed {
    msg::GroupShape shape;
    bool is_spare = false;  // It is not needed for the largest request.
  };

  std::map<std::string, std::vector<Listed>> nodes_;
  std::map<std::string, msg::Lineup> mistakes_;
  std::uint32_t edits_ = 0;
  int spare_memory_ = 0;
};

}  // namespace baton::sim
