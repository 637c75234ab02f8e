// Turns each server of SGLang into a [[group]].
#pragma once

#include "actors/import/process.hpp"
#include "actors/import/table.hpp"

namespace baton::sglang {

struct Group {
  Process* server = nullptr;
  std::int64_t tp = 1;
  std::int64_t replicas = 1;
  // On all of its hosts. There are fewer here if baton does not take the server's sizes.
  double ranks_in_sglang = 1;
  bool is_on_cpu = false;
  Table table{"group"};
};

std::vector<Group> groups_of(std::vector<Process>& processes, std::vector<std::string>& warnings);

}  // namespace baton::sglang
