// Writes the API keys into the config. A key that is not in the text is read from where SGLang's script read
// it: a variable or a file.
#pragma once

#include "actors/cli/import/process.hpp"
#include "actors/cli/import/table.hpp"

namespace baton::sglang {

void set_keys(Table& server, std::vector<Process>& processes, std::vector<std::string>& warnings);

}  // namespace baton::sglang
