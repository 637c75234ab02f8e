// The limits of `encode_within`. Work is counted in calls of `go_on`, never in time.
#include <doctest/doctest.h>

#include <nlohmann/json.hpp>

#include "model/text/tokenizer/byte_alphabet.hpp"
#include "model/text/tokenizer/tokenizer.hpp"
#include "tests/model/text/scratch_folder.hpp"

namespace baton::model {
namespace {

// Byte-level with NFC. Every byte but "?" is a token, and so are runs of 2, 4 and 8 of "a" or of spaces.
Tokenizer limits_tokenizer() {
  nlohmann::json file = nlohmann::json::parse(R"({
    "added_tokens": [{"id": 300, "content": "<s>", "special": true, "lstrip": true}],
    "normalizer": {"type": "NFC"},
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "post_processor": {"type": "TemplateProcessing", "special_tokens": {"<s>": {"ids": [300]}},
      "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {}}, {"SpecialToken": {"id": "<s>"}}]},
    "decoder": {"type": "ByteLevel"}})");
  nlohmann::json& vocabulary = file["model"]["vocab"];
  Token next = 0;
  for (int byte = 0; byte < 256; ++byte) {
    if (byte != '?') vocabulary[to_byte_alphabet(std::string(1, static_cast<char>(byte)))] = next++;
  }
  for (const char byte : {'a', ' '}) {
    for (const std::size_t half : {1, 2, 4}) {
      const std::string spelling = to_byte_alphabet(std::string(half, byte));
      file["model"]["merges"].push_back({spelling, spelling});
      vocabulary[spelling + spelling] = next++;
    }
  }
  const ScratchFolder folder;
  folder.write("tokenizer.json", file.dump());
  return Tokenizer(folder.path());
}

std::string run_of(std::string_view unit, std::size_t bytes) {
  std::string text(unit);
  while (text.size() < bytes) text += text;
  return text;
}

int calls_until_refused(const Tokenizer& tokenizer, std::string_view text, std::size_t max_tokens) {
  int calls = 0;
  CHECK_FALSE(
      tokenizer.encode_within(text, false, {.max_tokens = max_tokens, .go_on = [&] { return ++calls > 0; }}));
  return calls;
}

const auto awkward_units = {"a",       "ab",   " ",    " \n", "1", "!", "你", "\u0301\u0323",
                            "e\u0301", "\xFF", "a b ", "<s>", "<s"};

TEST_CASE("a text fits a limit of exactly its tokens") {
  const Tokenizer tokenizer = limits_tokenizer();
  for (const char* unit : awkward_units) {
    for (const std::size_t bytes : {1, 300, 5000}) {
      for (const bool add_special_tokens : {false, true}) {
        const std::string text = run_of(unit, bytes);
        const std::vector<Token> tokens = tokenizer.encode(text, add_special_tokens);
        CHECK(tokenizer.encode_within(text, add_special_tokens, {.max_tokens = tokens.size()}) == tokens);
        CHECK_FALSE(tokenizer.encode_within(text, add_special_tokens, {.max_tokens = tokens.size() - 1}));
      }
    }
  }
  CHECK(tokenizer.encode_within("", false, {.max_tokens = 0}) == std::vector<Token>{});
}

TEST_CASE("text that is dropped or stripped does not count against the limit") {
  const Tokenizer tokenizer = limits_tokenizer();
  CHECK(tokenizer.encode_within(run_of("?", 10'000) + "!", false, {.max_tokens = 1}));
  CHECK(tokenizer.encode_within(run_of(" ", 10'000) + "<s>", false, {.max_tokens = 1}));
}

TEST_CASE("go_on is asked throughout a huge word, and stops the work at once") {
  const Tokenizer tokenizer = limits_tokenizer();
  constexpr std::size_t bytes = 1 << 18;
  for (const char* unit : awkward_units) {
    CAPTURE(unit);
    const std::string text = run_of(unit, bytes);
    int all_calls = 0;
    REQUIRE(tokenizer.encode_within(text, false, {.go_on = [&] { return ++all_calls > 0; }}));
    CHECK(all_calls > 2 * (bytes >> 16U));
    for (const int last : {1, 2, all_calls / 2, all_calls}) {
      int calls = 0;
      CHECK_FALSE(tokenizer.encode_within(text, false, {.go_on = [&] { return ++calls < last; }}));
      CHECK(calls == last);
    }
  }
}

TEST_CASE("a text that is over the limit is only scanned, and not merged to its end") {
  const Tokenizer tokenizer = limits_tokenizer();
  constexpr std::size_t bytes = 1 << 20;
  // Four scans ask once in 64 KiB each. Merging would ask more often than all four together.
  constexpr int most_calls = 6 * (bytes >> 16U);
  CHECK(calls_until_refused(tokenizer, run_of("a", bytes), bytes / 9) < most_calls);
  CHECK(calls_until_refused(tokenizer, run_of("ab ", bytes / 2), 1000) < most_calls);
}

TEST_CASE("a word whose length allows it is refused when its count passes the limit") {
  const Tokenizer tokenizer = limits_tokenizer();
  // By the lengths of the tokens, each "ab" could be 1 1/8 tokens. It is 2.
  const std::string text = run_of("ab", 1 << 20);
  CHECK(calls_until_refused(tokenizer, text, text.size() * 6 / 10) <
        calls_until_refused(tokenizer, text, text.size() - 1) * 9 / 10);
}

}  // namespace
}  // namespace baton::model
