// Lists the flags and variables that the config does not stand for.
#pragma once

#include "actors/cli/import/process.hpp"

namespace baton::sglang {

struct Leftovers {
  std::string comments;
  int count = 0;
  int differences = 0;  // Those among them that baton does without.
};

Leftovers leftovers_of(const std::vector<Process>& processes);

}  // namespace baton::sglang
