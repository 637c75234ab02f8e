// The tokens that end a model's answers, which are also called stop tokens or EOS.
#pragma once

#include <filesystem>
#include <vector>

#include "model/text/tokenizer/tokenizer.hpp"

namespace baton::model {

// All that generation_config.json, config.json, its text_config and tokenizer_config.json name, and those
// with which the model's family ends a turn. Ascending, each once.
std::vector<Token> read_end_tokens(const std::filesystem::path& folder, const Tokenizer& tokenizer);

}  // namespace baton::model
