// Lists the SGLang flags and variables that have no equivalent in the written config.
#pragma once

#include "actors/cli/import/process.hpp"

namespace baton::sglang {

struct Leftovers {
  std::string comments;
  int count = 0;
  int differences = 0;  // How many of `count` make baton behave differently from SGLang.
};

Leftovers leftovers_of(const std::vector<Process>& processes);

}  // namespace baton::sglang
