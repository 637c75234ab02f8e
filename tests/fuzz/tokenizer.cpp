// An input is a tokenizer.json, a form feed and a text. With nothing before the form feed, the text goes to
// the byte-level tokenizer of the fixtures.
#include "model/text/tokenizer/tokenizer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "model/text/tokenizer/detokenizer.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/model/text/scratch_folder.hpp"

namespace baton::fuzz {
namespace {

using model::Detokenizer;
using model::Token;
using model::Tokenizer;

std::string decode_streamed(const Tokenizer& tokenizer, const std::vector<Token>& tokens) {
  Detokenizer detokenizer(tokenizer, Detokenizer::Start::continuation);
  std::string text;
  const auto append = [&](const std::string& piece) {
    require(model::is_valid_utf8(piece), "each piece of a stream is UTF-8");
    text += piece;
  };
  for (const Token token : tokens) append(detokenizer.push(token));
  append(detokenizer.finish());
  return text;
}

// A run of <0xNN> tokens that is not UTF-8 gives U+FFFD for each of its bytes.
std::string decode_whole(const Tokenizer& tokenizer, const std::vector<Token>& tokens) {
  std::string bytes;
  std::string run;
  const auto end_run = [&] {
    bytes += model::is_valid_utf8(run) ? run : std::string(run.size(), '\xFF');
    run.clear();
  };
  for (const Token token : tokens) {
    if (tokenizer.is_special(token) || tokenizer.bytes_of(token).empty()) continue;
    if (!tokenizer.is_fallback_byte(token)) end_run();
    (tokenizer.is_fallback_byte(token) ? run : bytes) += tokenizer.bytes_of(token);
  }
  end_run();
  return model::valid_utf8(bytes);
}

void check_decoding(const Tokenizer& tokenizer, const std::vector<Token>& tokens) {
  require(decode_streamed(tokenizer, tokens) == decode_whole(tokenizer, tokens),
          "decoding a stream equals decoding the whole");
}

// A model may put out any ids in any order.
std::vector<Token> bytes_as_tokens(std::string_view text, std::size_t vocabulary) {
  std::vector<Token> tokens;
  for (const unsigned char byte : text) tokens.push_back(static_cast<Token>(byte % (vocabulary + 1)));
  return tokens;
}

std::vector<Token> check_text(const Tokenizer& tokenizer, std::string_view text) {
  std::vector<Token> tokens = tokenizer.encode(text, /*add_special_tokens=*/false);
  const std::vector<Token> framed = tokenizer.encode(text, /*add_special_tokens=*/true);
  const auto inside = std::search(framed.begin(), framed.end(), tokens.begin(), tokens.end());
  require(tokens.empty() || inside != framed.end(), "special tokens go around a text");
  for (const Token token : framed) {
    require(token >= 0 && static_cast<std::size_t>(token) < tokenizer.size(),
            "every id is in the vocabulary");
  }
  check_decoding(tokenizer, framed);
  check_decoding(tokenizer, bytes_as_tokens(text, tokenizer.size()));
  return tokens;
}

void check_round_trip(std::string_view text) {
  static const Tokenizer tokenizer(BATON_FIXTURES "/llama");
  const std::vector<Token> tokens = check_text(tokenizer, text);
  std::string bytes;
  for (const Token token : tokens) bytes += tokenizer.bytes_of(token);
  require(bytes == model::valid_utf8(text), "byte-level BPE gives its text back");
  require(bytes.size() <= tokens.size() * tokenizer.longest_token_bytes(), "no token is longer than stated");
}

Verdict check_tokenizer(std::string_view input) {
  const std::string_view file = take_until(input, "\f");
  if (file.empty()) {
    check_round_trip(input);
    return Verdict::accepted;
  }
  const model::ScratchFolder folder;
  folder.write("tokenizer.json", file);
  std::optional<Tokenizer> tokenizer;
  try {
    tokenizer.emplace(folder.path());
    check_text(*tokenizer, input);
  } catch (const std::runtime_error& error) {
    // A pattern that backtracks without end shows only on some texts.
    require(mentions(error, tokenizer ? "the tokenizer's regex" : "tokenizer.json: "),
            "a refusal names its cause");
    return Verdict::refused;
  }
  return Verdict::accepted;
}

constexpr std::string_view sample_text =
    "a bab's  ab 1234\r\n<s> e\u0301\u0323 \u1100\u1161\u11A8 😀 solo <t> \xE2\x82";

constexpr std::string_view byte_level_model =
    R"("model":{"type":"BPE","ignore_merges":true,"merges":[["a","b"],["Ġ","ab"]],)"
    R"("vocab":{"a":0,"b":1,"Ġ":2,"ab":3,"Ġab":4,"Ã":5,"©":6,"ð":7,"Ł":8,"1":9}},"decoder":{"type":"ByteLevel"})";

constexpr std::string_view sentencepiece_model =
    R"("model":{"unk_token":"<u>","fuse_unk":true,"byte_fallback":true,"merges":["a b","▁ ab"],)"
    R"("vocab":{"<u>":0,"a":1,"b":2,"▁":3,"ab":4,"▁ab":5,"<0xCC>":6,"<0x81>":7,"<0x0A>":8,"<s>":9}})";

constexpr std::string_view split_stages =
    R"("normalizer":{"type":"NFC"},"pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"Split",)"
    R"("behavior":"Isolated","pattern":{"Regex":"(?i:'s)|[^\\r\\n\\p{L}]?\\p{L}+|\\p{N}{1,3}|\\s+(?!\\S)|\\s+"}},)"
    R"({"type":"Digits","individual_digits":true},{"type":"ByteLevel","add_prefix_space":false,"use_regex":false}]})";

constexpr std::string_view added_token_stages =
    R"("added_tokens":[{"id":10,"content":"<s>","special":true,"lstrip":true},)"
    R"({"id":11,"content":"solo","single_word":true},{"id":12,"content":"<t>","rstrip":true}],)"
    R"("pre_tokenizer":{"type":"ByteLevel"},"post_processor":{"type":"TemplateProcessing",)"
    R"("single":[{"SpecialToken":{"id":"<s>"}},{"Sequence":{"id":"A"}}],"special_tokens":{"<s>":{"ids":[10]}}})";

constexpr std::string_view fallback_stages =
    R"("normalizer":{"type":"Sequence","normalizers":[{"type":"Prepend","prepend":"▁"},)"
    R"({"type":"Replace","pattern":{"String":" "},"content":"▁"}]},"decoder":{"type":"Sequence","decoders":[)"
    R"({"type":"Replace","pattern":{"String":"▁"},"content":" "},{"type":"ByteFallback"},{"type":"Fuse"},)"
    R"({"type":"Strip","content":" ","start":1,"stop":0}]})";

constexpr std::string_view metaspace_stages =
    R"("pre_tokenizer":{"type":"Metaspace","replacement":"▁","prepend_scheme":"first","split":true},)"
    R"("decoder":{"type":"Metaspace","replacement":"▁"})";

std::string seed(std::string_view model, std::string_view stages) {
  return fmt::format("{{{},{}}}\f{}", model, stages, sample_text);
}

}  // namespace

Target tokenizer_target() {
  return {.check = check_tokenizer,
          .seeds = {seed(byte_level_model, split_stages), seed(byte_level_model, added_token_stages),
                    seed(sentencepiece_model, fallback_stages), seed(sentencepiece_model, metaspace_stages),
                    fmt::format("\f<|im_start|>{}", sample_text)},
          .words = words_of(
              R"(null true false [] {} "" -1 0.5 4194304 "normalized":true, "dropout":0, "type": )"
              R"("Sequence" "NFC" "Digits" always never {"type":"ByteLevel"}, {"type":"NFC"}, )"
              R"({"type":"Replace","pattern":{"String":"a"},"content":"aaaaaaaa"}, <|im_end|> <0xFF> )"
              R"(\u0000 \ud83d \\p{M} \\x{300} (?: (?= (?<= (?R) (*ACCEPT) (*SKIP) (.+)+ *? ++ {2,} $ ^ )"
              "\u0301 \u0F73 \u11A7 \uAC00 \u2028 \u180E ▁ Ġ \xED\xA0\x80 \xF4\x90 \f")};
}

}  // namespace baton::fuzz
