// Reads the files that hold the launch commands.
#pragma once

#include "actors/import/script.hpp"

namespace baton::sglang {

// "-" is standard input, as is no file at all. Throws with the file and the cause.
Scripts read_scripts(const std::vector<std::string>& files);

}  // namespace baton::sglang
