// Finds a model of the Hugging Face hub in the standard cache, or downloads it there.
#pragma once

#include <filesystem>
#include <string>

namespace baton::model {

enum class HubFiles {
  metadata,  // The configs, the tokenizer and the chat template.
  all,       // Those and the weights.
};

// Returns the folder that holds the model's files, without using the network if the cache has them all.
// `revision` is a branch, a tag or a commit hash. Progress goes to standard error. Call it for a `name` that
// is not a folder: a name that cannot be a hub name either is reported as a missing folder. Throws
// std::runtime_error with a message for the user.
std::filesystem::path fetch_model(const std::string& name, const std::string& revision, HubFiles files);

}  // namespace baton::model
