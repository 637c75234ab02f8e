// Writes the API keys. One that is not in the text is read where SGLang's script read it: from a variable or
// from a file.
#pragma once

#include "actors/cli/import/process.hpp"
#include "actors/cli/import/table.hpp"

namespace baton::sglang {

void set_keys(Table& server, std::vector<Process>& processes, std::vector<std::string>& warnings);

}  // namespace baton::sglang
