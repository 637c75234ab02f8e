// Plays a model that picks any token its grammar allows. It takes a tokenizer's folder, and a line of JSON
// for each grammar: `tag`, `texts` to try, and how many random `walks` to make from `seed` with which
// `hints`. With `repairs`, a walk may have invalid UTF-8, as free text may, and that becomes U+FFFD.
#include <iostream>
#include <nlohmann/json.hpp>
#include <random>

#include "model/sampling/token_set.hpp"
#include "model/text/grammar/grammar_compiler.hpp"
#include "model/text/grammar/grammar_matcher.hpp"

namespace baton::model {
namespace {

using nlohmann::json;

constexpr int most_tokens = 400;

class Player {
 public:
  explicit Player(const std::string& folder)
      : tokenizer_(folder),
        vocab_size_(static_cast<int>(tokenizer_.size())),
        vocabulary_(grammar_vocabulary(spellings_of(tokenizer_, vocab_size_), vocab_size_)),
        compiler_(tokenizer_, vocab_size_) {
    for (Token token = 0; token < vocab_size_; ++token) {
      const std::string_view bytes = tokenizer_.bytes_of(token);
      if (bytes.size() == 1) token_of_byte_[bytes[0]] = token;
    }
  }

  json play(const json& request) {
    const grammar::Loaded grammar = grammar::load(compiler_.compile(request.at("tag")), vocabulary_);
    random_.seed(request.at("seed").get<unsigned>());
    json reply{{"allowed", json::array()}, {"walks", json::array()}};
    for (const json& text : request.at("texts")) reply["allowed"].push_back(allows(grammar, text));
    const std::vector<std::string> hints = request.at("hints");
    for (int left = request.at("walks"); left > 0; --left) {
      const auto text = walk(grammar, hints);
      if (text) reply["walks"].push_back(request.at("repairs") ? valid_utf8(*text) : *text);
    }
    return reply;
  }

 private:
  TokenSet mask_of(GrammarMatcher& matcher) const {
    TokenSet allowed(vocab_size_);
    matcher.find_allowed(allowed.words());
    if (allowed.is_empty() && !matcher.is_complete()) throw std::logic_error("a dead end");
    return allowed;
  }

  static void advance(GrammarMatcher& matcher, Token token) {
    if (!matcher.advance(token)) throw std::logic_error("the parser refuses a token of its mask");
  }

  bool allows(const grammar::Loaded& grammar, const std::string& text) const {
    GrammarMatcher matcher(grammar);
    for (const Token token : tokenizer_.encode(text, false)) {
      if (!mask_of(matcher).has(token)) return false;
      advance(matcher, token);
    }
    return matcher.is_complete();
  }

  // Nothing if it runs too long. Half the time it starts on a hint, and spells as much of it as it may.
  std::optional<std::string> walk(const grammar::Loaded& grammar, const std::vector<std::string>& hints) {
    GrammarMatcher matcher(grammar);
    std::string text;
    std::string_view hint;
    for (int count = 0; count < most_tokens; ++count) {
      const TokenSet allowed = mask_of(matcher);
      if (matcher.is_complete() && (allowed.is_empty() || random_() % 4 == 0)) return text;
      const auto can_start = [&](std::string_view rest) {
        return !rest.empty() && allowed.has(token_of_byte_.at(rest[0]));
      };
      for (int tries = random_() % 2 * 6; tries > 0 && !can_start(hint); --tries)
        hint = hints[random_() % hints.size()];
      Token token = can_start(hint) ? token_of_byte_.at(hint[0]) : no_token;
      hint = token == no_token ? "" : hint.substr(1);
      while (token == no_token || !allowed.has(token)) token = static_cast<Token>(random_() % vocab_size_);
      advance(matcher, token);
      text += tokenizer_.bytes_of(token);
    }
    return std::nullopt;
  }

  static constexpr Token no_token = -1;

  Tokenizer tokenizer_;
  int vocab_size_;
  xgrammar::TokenizerInfo vocabulary_;
  GrammarCompiler compiler_;
  std::map<char, Token> token_of_byte_;
  std::mt19937 random_;
};

}  // namespace
}  // namespace baton::model

int main(int /*count*/, char** arguments) {
  baton::model::Player player(arguments[1]);
  for (std::string line; std::getline(std::cin, line);) {
    try {
      std::cout << player.play(nlohmann::json::parse(line)) << std::endl;
    } catch (const baton::model::GrammarError& error) {
      std::cout << nlohmann::json{{"refusal", error.what()}, {"field", error.field()}} << std::endl;
    } catch (const std::exception& error) {
      std::cout << nlohmann::json{{"failure", error.what()}} << std::endl;
    }
  }
}
