// Reads tokenizer.json into the stages that it describes, and refuses any component that we lack, by name.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "model/text/tokenizer/added_tokens.hpp"
#include "model/text/tokenizer/bpe.hpp"
#include "model/text/tokenizer/normalizer.hpp"
#include "model/text/tokenizer/pre_tokenizer.hpp"
#include "model/text/tokenizer/tokenizer.hpp"

namespace baton::model {

// The special tokens that the post-processor puts around a text.
struct Frame {
  std::vector<Token> before;
  std::vector<Token> after;
};

// How a token's spelling turns into bytes.
struct Decoding {
  bool byte_level = false;
  std::optional<Replace> replace;
  bool byte_fallback = false;
  LeadingSpace leading_space = LeadingSpace::kept;
};

struct TokenizerFile {
  Bpe model;
  std::vector<AddedToken> added_tokens;
  Normalizer normalizer;
  std::vector<PreTokenizerStep> pre_tokenizer;
  Frame frame;
  Decoding decoding;
};

TokenizerFile read_tokenizer_file(const std::filesystem::path& path);

}  // namespace baton::model
