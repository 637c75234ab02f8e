// Turns the launch commands of an SGLang cluster into a config.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "config/config.hpp"

namespace baton::sglang {

struct Imported {
  std::string config_text;
  std::vector<std::string> notes;  // What the user should see even if the config goes to a file.
};

// The bytes of the KV pool of each of a config's groups, or none if they cannot be known.
using PoolBytes = std::function<std::vector<double>(const config::Config&)>;

// `pool_bytes` is called only for a host cache that SGLang sized by ratio. Throws with a message for the
// user.
Imported import_config(const std::vector<std::string>& files, const PoolBytes& pool_bytes);

}  // namespace baton::sglang
