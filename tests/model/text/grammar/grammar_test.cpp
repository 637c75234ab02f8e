// What grammars allow, and which are refused.
#include <doctest/doctest.h>

#include <csignal>
#include <cstdlib>
#include <utility>

#include "model/text/grammar/grammar_compiler.hpp"
#include "model/text/grammar/grammar_library.hpp"
#include "model/text/grammar/grammar_sandbox.hpp"
#include "model/text/grammar/schema/grammar_format.hpp"
#include "tests/model/checkpoints.hpp"
#include "tests/model/text/grammar/tags.hpp"

namespace baton::model::testing {
namespace {

constexpr int vocab_size = 530;  // Padded beyond the tokenizer's 512.
constexpr Token end_token = 1;

const Tokenizer& tokenizer() {
  static const Tokenizer loaded(fixture("llama"));
  return loaded;
}

GrammarLibrary& library() {
  static GrammarLibrary shared(fixture("llama"), vocab_size, [](const auto& load) { load(); });
  return shared;
}

std::unique_ptr<TokenFilter> follow(const std::string& tag) {
  static const GrammarCompiler compiler(tokenizer(), vocab_size);
  return library().follow(compiler.compile(tag), {end_token});
}

TokenSet allowed_after(TokenFilter& filter, std::span<const Token> answer) {
  TokenSet allowed(vocab_size);
  filter.find_allowed(answer, allowed);
  return allowed;
}

// How many of the tokens are allowed in turn.
std::size_t allowed_length(const std::string& tag, std::span<const Token> tokens) {
  const std::unique_ptr<TokenFilter> filter = follow(tag);
  std::size_t length = 0;
  while (length < tokens.size() && allowed_after(*filter, tokens.first(length)).has(tokens[length])) ++length;
  return length;
}

bool matches(const std::string& tag, const std::string& text) {
  std::vector<Token> tokens = tokenizer().encode(text, false);
  tokens.push_back(end_token);
  return allowed_length(tag, tokens) == tokens.size();
}

std::string refusal_of(const std::string& tag, GrammarLimits limits = {}) {
  try {
    GrammarCompiler(tokenizer(), vocab_size, limits).compile(tag);
  } catch (const GrammarError& error) {
    return error.what();
  }
  return "";
}

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int index = 0; index < count; ++index) all += text;
  return all;
}

TEST_CASE("a schema allows its values, with whitespace up to the bound") {
  const std::string tag = schema_tag(R"({"type": "array", "items": {"type": "integer"}, "minItems": 1})");
  CHECK(matches(tag, "[1,-20]"));
  CHECK(matches(tag, "[\n 1, 2\n]"));
  CHECK_FALSE(matches(tag, "[   1]"));
  CHECK_FALSE(matches(tag, "[]"));
  CHECK_FALSE(matches(tag, "[1.5]"));
  CHECK_FALSE(matches(tag, "[1"));
}

TEST_CASE("a schema may refer to itself, and a character may span tokens") {
  const std::string tag =
      schema_tag(R"({"anyOf": [{"const": "é漢"}, {"type": "array", "items": {"$ref": "#"}}]})");
  CHECK(matches(tag, R"([["é漢"],[]])"));
  CHECK_FALSE(matches(tag, R"([["é"],[]])"));
}

TEST_CASE("a string with a length or a pattern never holds a character that JSON must escape") {
  for (const std::string rule : {R"("maxLength": 9)", R"("pattern": "^..b$")", R"("pattern": "^é.b$")",
                                 R"("pattern": "^é[\\t-~]*$")"}) {
    CAPTURE(rule);
    const std::string tag = schema_tag(R"({"type": "string", )" + rule + "}");
    const std::string start = rule.find("é") == std::string::npos ? "\"e" : "\"é";
    CHECK(matches(tag, start + "ab\""));
    for (const char* raw : {"\t", "\"", "\\x"}) CHECK_FALSE(matches(tag, start + raw + "b\""));
    CHECK(matches(tag, start + R"(\"b")"));
  }
  CHECK(matches(schema_tag(R"({"type": "string", "pattern": "^a\"b\\\\$"})"), R"("a\"b\\")"));
}

TEST_CASE("a pattern keeps its classes and its count, however long") {
  const std::string tag = schema_tag(R"({"type": "string", "pattern": "^[a-cé\"]{2,300}$|^$|^x$"})");
  for (const std::string& text : {repeated("é", 300), std::string("ab"), std::string(), std::string("x")}) {
    CHECK(matches(tag, '"' + text + '"'));
  }
  for (const char* text : {"a", "ad", "aè", "aê", "a漢", "a\""}) {
    CAPTURE(text);
    CHECK_FALSE(matches(tag, '"' + std::string(text) + '"'));
  }
  CHECK_FALSE(matches(tag, '"' + repeated("a", 301) + '"'));
}

TEST_CASE("a schema's size when compiled grows no faster than the schema") {
  const auto compiled_size = [](int tools) {
    nlohmann::json choices;
    for (int tool = 0; tool < tools; ++tool) {
      const nlohmann::json schema{{"properties", {{"path" + std::to_string(tool), {{"type", "string"}}}}}};
      choices.push_back({{"type", "json_schema"}, {"json_schema", schema}});
    }
    return GrammarCompiler(tokenizer(), vocab_size)
        .compile(tag_of({{"type", "or"}, {"elements", choices}}))
        .size();
  };
  CHECK(compiled_size(40) < 5 * compiled_size(10));
}

TEST_CASE("a regex and an EBNF grammar allow just their texts") {
  CHECK(matches(regex_tag(R"(\d{2}( the)+)"), "42 the the"));
  CHECK_FALSE(matches(regex_tag(R"(\d{2}( the)+)"), "42"));
  const std::string brackets = ebnf_tag(R"ebnf(root ::= "(" root ")" | "x")ebnf");
  CHECK(matches(brackets, "((x))"));
  CHECK_FALSE(matches(brackets, "((x)"));
}

TEST_CASE("ids that the tokenizer lacks are never allowed") {
  const TokenSet allowed = allowed_after(*follow(tag_of({{"type", "any_text"}})), {});
  CHECK(allowed.has(511));
  for (Token token = 512; token < 32 * TokenSet::words_for(vocab_size); ++token)
    CHECK_FALSE(allowed.has(token));
}

TEST_CASE("a long answer to an ordinary schema never runs out of work") {
  const std::string item = R"({"name": "the prefill group", "tp": [1, 2.5e3, null], "on": {"a": true}})";
  CHECK(matches(schema_tag("{}"), "[" + repeated(item + ", ", 100) + item + "]"));
}

TEST_CASE("a regex that can match in many ways never runs out of work") {
  CHECK(matches(regex_tag(R"((\w+ ?)+\.)"), repeated("prefill", 100) + " and decode."));
}

TEST_CASE("a grammar too ambiguous to follow is given up at the same token, however it is reached") {
  const std::string tag = ebnf_tag(R"(root ::= root root | "x")");
  const std::vector<Token> tokens(5000, tokenizer().find("x").value());
  const std::size_t length = allowed_length(tag, tokens);
  REQUIRE(length > 10);
  REQUIRE(length < tokens.size());
  CHECK_FALSE(allowed_after(*follow(tag), std::span(tokens).first(length - 1)).is_empty());
  CHECK(allowed_after(*follow(tag), std::span(tokens).first(length)).is_empty());
}

TEST_CASE("drafts that are taken back leave no trace, even if they were too costly to follow") {
  const std::string tag = ebnf_tag(R"(root ::= root root | "x")");
  const std::vector<Token> tokens(5000, tokenizer().find("x").value());
  const std::size_t length = allowed_length(tag, tokens);
  const auto filter = follow(tag);
  const auto is_over_at = [&](std::size_t size) {
    return allowed_after(*filter, std::span(tokens).first(size)).is_empty();
  };
  for (std::size_t size = 0; size < length; ++size) {
    REQUIRE_FALSE(is_over_at(size));
    for (std::size_t drafted = size + 1; drafted <= size + 3; ++drafted)
      CHECK(is_over_at(drafted) == (drafted >= length));
    filter->rewind(size);
  }
  CHECK(is_over_at(length));
}

void check_refused(const std::string& tag, const std::string& cause, GrammarLimits limits = {}) {
  const std::string refusal = refusal_of(tag, limits);
  INFO(tag.substr(0, 200), " gave: ", refusal);
  CHECK(refusal.find(cause) != std::string::npos);
  CHECK(refusal.size() < 500);
}

TEST_CASE("an invalid grammar is refused with its cause") {
  check_refused("{", "JSON");
  check_refused(schema_tag(R"({"type": "colour"})"), "colour");
  check_refused(schema_tag(R"({"type": ")" + std::string(5000, 'x') + R"("})"), "xxx");
  check_refused(schema_tag(R"({"$ref": "#/$defs/missing"})"), "missing");
  check_refused(regex_tag("(a"), "parenthesis");
  check_refused(ebnf_tag("root ::= other"), "other");
  check_refused(ebnf_tag(R"(root ::= root "x")"), "no text matches it");
  check_refused(tag_of({{"type", "any_text"}, {"max_tokens", 3}}), "max_tokens");
}

TEST_CASE("a grammar past a limit is refused, and the caller lives on") {
  const std::string costly = regex_tag("(a|b)*a" + repeated("(a|b)", 20000));
  check_refused(costly, "more than 0.01 s", {.processor_time = std::chrono::milliseconds(10)});
  check_refused(schema_tag("{}"), "more than 1 KiB", {.compiled_bytes = 1024});
  check_refused(ebnf_tag("root ::= [a-z]+"), "masks take more", {.mask_bytes = 0});
  check_refused(regex_tag("[a-z]+"), "to load", {.load_time = {}});
  check_refused(ebnf_tag("root ::= \"" + repeated("0123456789", 1 << 20) + "\""), "more than 8 MiB",
                {.memory_bytes = 8 << 20});
  check_refused(regex_tag(repeated("(", 200000) + "a" + repeated(")", 200000)), "nested groups");
  check_refused(schema_tag(repeated(R"({"items":)", 100000) + "{}" + repeated("}", 100000)), "depth");
}

TEST_CASE("a compiled grammar is tagged, and one with another tag or none allows no token") {
  const std::string compiled = GrammarCompiler(tokenizer(), vocab_size).compile(regex_tag("a"));
  const std::string tag = "baton grammar " + std::to_string(grammar_format) + "\n";
  REQUIRE(compiled.starts_with(tag));
  const std::string rest = compiled.substr(tag.size());
  CHECK_FALSE(allowed_after(*library().follow(compiled, {end_token}), {}).is_empty());
  for (const std::string& foreign :
       {rest, "baton grammar " + std::to_string(grammar_format + 1) + "\n" + rest}) {
    CHECK(allowed_after(*library().follow(foreign, {end_token}), {}).is_empty());
  }
}

TEST_CASE("a compiler that is killed, as for want of memory, is no refusal") {
  const auto killed = []() -> std::string { return std::to_string(raise(SIGKILL)); };
  try {
    run_sandboxed({}, killed);
    FAIL("it returned");
  } catch (const std::runtime_error& error) {
    CHECK(dynamic_cast<const GrammarError*>(&error) == nullptr);
  }
}

TEST_CASE("a crash of the compiler is a refusal") {
  CHECK_THROWS_WITH_AS(run_sandboxed({}, []() -> std::string { std::abort(); }),
                       "the grammar compiler crashed on it", GrammarError);
}

}  // namespace
}  // namespace baton::model::testing
