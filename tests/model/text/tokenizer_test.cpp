#include "model/text/tokenizer/tokenizer.hpp"

#include <doctest/doctest.h>

#include <nlohmann/json.hpp>

#include "model/text/tokenizer/detokenizer.hpp"
#include "tests/model/text/scratch_folder.hpp"

namespace baton::model {
namespace {

using doctest::Contains;
using nlohmann::json;
using Tokens = std::vector<Token>;

// Ġ is a space. Ã and © are the bytes of é, and ï ¿ ½ those of U+FFFD. No token has the id 9.
constexpr const char* byte_level = R"({
  "added_tokens": [{"id": 10, "content": "<|the end|>", "special": true}],
  "normalizer": {"type": "NFC"},
  "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
    {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "\\p{L}+|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"}},
    {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]},
  "decoder": {"type": "ByteLevel"},
  "model": {"type": "BPE", "merges": ["a a", ["Ġ", "Ġ"]],
            "vocab": {"a": 0, "aa": 1, "Ġ": 2, "ĠĠ": 3, "Ã": 4, "©": 5, "ï": 6, "¿": 7, "½": 8}}})";

Tokenizer load_tokenizer(const std::string& patch = "{}") {
  json file = json::parse(byte_level);
  file.merge_patch(json::parse(patch));
  const ScratchFolder folder;
  folder.write("tokenizer.json", file.dump());
  return Tokenizer(folder.path());
}

Tokenizer load_with_regex(const char* pattern) {
  const json split{{"type", "Split"}, {"behavior", "Isolated"}, {"pattern", {{"Regex", pattern}}}};
  return load_tokenizer(json{{"pre_tokenizer", split}}.dump());
}

TEST_CASE("a tokenizer describes its tokens") {
  const Tokenizer tokenizer = load_tokenizer();
  CHECK(tokenizer.size() == 11);
  CHECK(tokenizer.longest_token_bytes() == 11);
  CHECK(tokenizer.bytes_of(3) == "  ");
  CHECK(tokenizer.bytes_of(4) == "\xC3");
  CHECK(tokenizer.bytes_of(10) == "<|the end|>");
  CHECK(tokenizer.is_special(10));
  CHECK(tokenizer.find("<|the end|>") == 10);
  CHECK(tokenizer.find("aa") == 1);
  CHECK_FALSE(tokenizer.find("b"));
  for (const Token missing : {-1, 9, 11, 1 << 30}) {
    CHECK(tokenizer.bytes_of(missing).empty());
    CHECK_FALSE(tokenizer.is_special(missing));
  }
}

TEST_CASE("invalid UTF-8 is encoded as U+FFFD") {
  CHECK(load_tokenizer().encode("a\xFF", false) == Tokens{0, 6, 7, 8});
}

TEST_CASE("bytes that the vocabulary lacks are dropped") {
  CHECK(load_tokenizer().encode("aba", false) == Tokens{1});
  CHECK(load_tokenizer().encode("b", false).empty());
}

// Quadratic work on any of these would outlast the test runner's patience.
TEST_CASE("a megabyte of one thing is encoded") {
  constexpr std::size_t length = 1 << 20;
  const Tokenizer tokenizer = load_tokenizer();
  CHECK(tokenizer.encode(std::string(length, 'a'), false) == Tokens(length / 2, 1));
  CHECK(tokenizer.encode(std::string(length + 1, ' ') + "a", false).size() == length / 2 + 2);
  std::string marks;
  while (marks.size() < length) marks += "\u0301\u0323";
  CHECK(tokenizer.encode(marks + "a", false) == Tokens{0});
  CHECK(load_with_regex("\\s+$").encode(std::string(length, ' ') + "a", false) == Tokens{0});
}

TEST_CASE("the detokenizer holds back an unfinished character") {
  const Tokenizer tokenizer = load_tokenizer();
  Detokenizer detokenizer(tokenizer);
  CHECK(detokenizer.push(2) == " ");
  CHECK(detokenizer.push(4).empty());
  CHECK(detokenizer.push(10).empty());
  CHECK(detokenizer.push(999).empty());
  CHECK(detokenizer.push(5) == "é");
  CHECK(detokenizer.push(5) == "\uFFFD");
  CHECK(detokenizer.push(6).empty());
  CHECK(detokenizer.push(7).empty());
  CHECK(detokenizer.finish() == "\uFFFD");
  CHECK(detokenizer.finish().empty());
}

TEST_CASE("a component that we lack is refused by name") {
  CHECK_THROWS_WITH(load_tokenizer(R"({"model": {"type": "Unigram"}})"),
                    Contains("tokenizer.json: the model 'Unigram'"));
  CHECK_THROWS_WITH(load_tokenizer(R"({"model": {"dropout": 0.1}})"), Contains("'dropout'"));
  CHECK_THROWS_WITH(load_tokenizer(R"({"model": {"end_of_word_suffix": "</w>"}})"),
                    Contains("'end_of_word_suffix'"));
  CHECK_THROWS_WITH(load_tokenizer(R"({"normalizer": {"type": "NFKC"}})"), Contains("'NFKC'"));
  CHECK_THROWS_WITH(load_tokenizer(R"({"pre_tokenizer": {"type": "Whitespace"}})"), Contains("'Whitespace'"));
  CHECK_THROWS_WITH(load_tokenizer(R"({"pre_tokenizer": {"type": "Split", "behavior": "Removed"}})"),
                    Contains("'Removed'"));
  CHECK_THROWS_WITH(load_tokenizer(R"({"post_processor": {"type": "BertProcessing"}})"),
                    Contains("'BertProcessing'"));
  CHECK_THROWS_WITH(load_tokenizer(R"({"decoder": {"type": "WordPiece"}})"), Contains("'WordPiece'"));
}

TEST_CASE("a regex that PCRE2 would read differently is refused") {
  CHECK_THROWS_WITH(load_with_regex("\\h+"), Contains("'\\h'"));
  CHECK_THROWS_WITH(load_with_regex("\\p{Han}"), Contains("'\\p{Han}'"));
  CHECK_THROWS_WITH(load_with_regex("[a-z&&b]"), Contains("'&&'"));
  CHECK_THROWS_WITH(load_with_regex("a{1,3}+"), Contains("'}+'"));
  CHECK_THROWS_WITH(load_with_regex("a*"), Contains("matches empty text"));
  CHECK_THROWS_WITH(load_with_regex("(a"), Contains("is invalid"));
}

TEST_CASE("a tokenizer cannot take time or memory without bound") {
  const json doubling{{"type", "Replace"}, {"pattern", {{"String", "a"}}}, {"content", "aa"}};
  const json normalizer{{"type", "Sequence"}, {"normalizers", std::vector<json>(40, doubling)}};
  CHECK_THROWS_WITH(load_tokenizer(json{{"normalizer", normalizer}}.dump()), Contains("times as long"));
  CHECK_THROWS_WITH(load_with_regex("(a|aa)+[bc]").encode(std::string(40, 'a'), false),
                    Contains("the tokenizer's regex failed"));
}

TEST_CASE("a damaged tokenizer.json is refused with the cause") {
  CHECK_THROWS_WITH(load_tokenizer(R"({"model": null})"), Contains("'model' is missing"));
  CHECK_THROWS_WITH(load_tokenizer(R"({"model": {"merges": ["a b"]}})"), Contains("the token 'b'"));
  CHECK_THROWS_WITH(load_tokenizer(R"({"model": {"merges": ["aa"]}})"), Contains("two tokens"));
  CHECK_THROWS_WITH(load_tokenizer(R"({"model": {"unk_token": "?"}})"), Contains("unk_token"));
  CHECK_THROWS_WITH(load_tokenizer(R"({"model": {"vocab": {"b": -1}}})"), Contains("token ids"));
  CHECK_THROWS_WITH(load_tokenizer(R"({"model": {"vocab": {"b": 2000000000}}})"), Contains("token ids"));
  CHECK_THROWS_WITH(load_tokenizer(R"({"post_processor": {"type": "TemplateProcessing",
      "single": [{"Sequence": {}}, {"SpecialToken": {"id": "s"}}], "special_tokens": {"s": {"ids": [11]}}}})"),
                    Contains("adds id 11"));

  const ScratchFolder folder;
  CHECK_THROWS_WITH(Tokenizer(folder.path()).size(), Contains("tokenizer.json: No such file"));
  folder.write("tokenizer.json", "{");
  CHECK_THROWS_WITH(Tokenizer(folder.path()).size(), Contains("tokenizer.json: not valid JSON"));
  folder.write("tokenizer.json", std::string("\uFEFF") + byte_level + "\r\n");
  CHECK(Tokenizer(folder.path()).size() == 11);
}

}  // namespace
}  // namespace baton::model
