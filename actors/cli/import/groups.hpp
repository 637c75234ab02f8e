// Turns each server of SGLang into a [[group]].
#pragma once

#include "actors/cli/import/hosts.hpp"
#include "actors/cli/import/table.hpp"

namespace baton::sglang {

struct Group {
  Process* server = nullptr;
  std::size_t host = 0;  // In Layout::hosts.
  std::int64_t tp = 1;
  std::int64_t replicas = 1;
  // Over all replicas. baton's group has fewer ranks if baton does not support the server's sizes.
  double ranks_in_sglang = 1;
  bool is_on_cpu = false;
  Table table{"group"};
};

std::vector<Group> groups_of(const Layout& layout, std::vector<std::string>& warnings);

}  // namespace baton::sglang
