// Reads the files that hold the launch commands.
#pragma once

#include "actors/cli/import/launch.hpp"

namespace baton::sglang {

// "-" means standard input, and so does an empty list. Throws with the file and the cause.
std::vector<Launch> read_launches(const std::vector<std::string>& files, std::vector<std::string>& warnings);

}  // namespace baton::sglang
