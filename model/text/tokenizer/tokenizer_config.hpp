// What tokenizer_config.json changes of tokenizer.json, as transformers and SGLang apply it.
#pragma once

#include <filesystem>

#include "model/text/tokenizer/tokenizer_file.hpp"

namespace baton::model {

// Adds the tokens that only the config names, and BOS if the config asks for it. The config is optional.
void apply_tokenizer_config(const std::filesystem::path& folder, TokenizerFile& file);

}  // namespace baton::model
