// Compares the config that a node runs with the one on disk, and says what a reload would do with each
// difference.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/config.hpp"

namespace baton::config {

struct Reloaded {
  // The running config with all the changes that a reload can apply.
  std::string text;
  Config config;  // As `text` parses, for all nodes. Its lines are those of the file on disk.
  // In words for the user, such as "admission.max_wait" or "group decode-1 is added".
  std::vector<std::string> applied;
  std::vector<std::string> needs_restart;
};

// `node` is the name of the node that reloads, or empty. Throws ConfigError if the new text has a mistake, or
// asks for a change that no reload or restart of this one node could make.
Reloaded reload(std::string_view running_text, std::string_view new_text, const std::filesystem::path& file,
                std::string_view node);

// The keys in which two groups differ.
std::vector<std::string_view> changed_keys(const Group& before, const Group& after);

// The `state_dir` of a text that may have mistakes anywhere else, made absolute.
std::filesystem::path state_dir_in(std::string_view text, const std::filesystem::path& file);

}  // namespace baton::config
