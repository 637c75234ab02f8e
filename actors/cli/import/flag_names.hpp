// The flags of SGLang that baton has a use for, under each spelling that SGLang takes.
#pragma once

#include "actors/cli/import/words.hpp"

namespace baton::sglang {

enum class Arity { none, one, any };

struct FlagName {
  std::string name;  // In full. As written, if baton has no use for it.
  Arity arity = Arity::any;
};

// As argparse does, these accept any prefix of a name that only one flag has. They throw if the prefix is
// ambiguous.
FlagName server_flag(const std::string& written, const Place& place);
FlagName router_flag(const std::string& written, const Place& place);

}  // namespace baton::sglang
