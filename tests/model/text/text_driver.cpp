// Lets Python tests call the text layer: one JSON request a line in, one JSON answer a line out.
#include <iostream>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "model/text/grammar/grammar_compiler.hpp"
#include "model/text/grammar/grammar_library.hpp"
#include "model/text/reply/reply_parser.hpp"
#include "model/text/template/chat_template.hpp"
#include "model/text/template/continuation.hpp"
#include "model/text/tokenizer/detokenizer.hpp"
#include "model/text/tokenizer/tokenizer.hpp"

namespace baton::model {
namespace {

using Json = nlohmann::ordered_json;

template <typename Loaded>
const Loaded& require(const std::optional<Loaded>& loaded) {
  if (!loaded) throw std::logic_error("nothing is loaded");
  return *loaded;
}

Expectation expectation_of(const Json& request) {
  Expectation expectation{.dialect = static_cast<ToolDialect>(request.at("dialect")),
                          .reasoning_dialect = static_cast<ReasoningDialect>(request.at("reasoning_dialect")),
                          .reasoning = static_cast<Reasoning>(request.at("reasoning")),
                          .calls = request.at("required") ? Calls::required : Calls::allowed,
                          .parallel_calls = request.at("parallel"),
                          .content_format = request.at("content_format"),
                          .streams_calls = request.value("streams", true),
                          .trims_reasoning = request.value("trims", true),
                          .continues_message = request.value("continues", false)};
  for (const Json& tool : request.at("tools")) {
    expectation.tools.push_back({tool.at("name"), tool.at("parameters"), tool.at("strict"), "tool",
                                 find_parameter_types(tool.at("parameters"))});
  }
  return expectation;
}

// A delta for each piece, and one for the end. Writing them checks that each string is valid UTF-8.
Json parse_reply(const Json& request) {
  const Expectation expectation = expectation_of(request);
  ReplyParser parser(expectation);
  Json deltas = Json::array();
  const auto add = [&](const ReplyDelta& delta) {
    Json calls = Json::array();
    for (const CallDelta& call : delta.calls)
      calls.push_back(Json::array({call.index, call.name, call.arguments}));
    deltas.push_back(Json::array(
        {delta.reasoning, delta.content, calls, parser.is_reasoning(), parser.has_broken_call()}));
  };
  for (const Json& piece : request.at("pieces")) add(parser.push(piece.get<std::string>()));
  add(parser.finish(request.value("is_cut", false)));
  return deltas;
}

// For each text, whether the expectation's grammar lets a reply be just that.
Json grammar_allows(const Json& request) {
  const std::string folder = request.at("folder");
  const Tokenizer tokenizer(folder);
  const auto vocab_size = static_cast<int>(tokenizer.size());
  const Token end = request.at("end_token");
  const std::string grammar =
      GrammarCompiler(tokenizer, vocab_size).compile(structural_tag_for(expectation_of(request)));
  GrammarLibrary library(folder, vocab_size, [](const auto& load) { load(); });
  Json verdicts = Json::array();
  for (const Json& text : request.at("texts")) {
    std::vector<Token> tokens = tokenizer.encode(text.get<std::string>(), false);
    tokens.push_back(end);
    const std::unique_ptr<TokenFilter> filter = library.follow(grammar, {end});
    // Asking for the last mask alone is quicker, but spends less of the grammar's allowance of work.
    std::size_t length = request.value("with_every_mask", false) ? 0 : tokens.size() - 1;
    for (TokenSet allowed(vocab_size); length < tokens.size(); ++length) {
      filter->find_allowed(std::span(tokens).first(length), allowed);
      if (!allowed.has(tokens[length])) break;
    }
    verdicts.push_back(length == tokens.size());
  }
  return verdicts;
}

class Driver {
 public:
  Json answer(const Json& request) {
    const std::string call = request.at("call");
    if (call == "encode") return require(tokenizer_).encode(text(request, "text"), request.at("add_special"));
    if (call == "decode") return decode(request);
    if (call == "render") return require(template_).render(request.at("variables"));
    if (call == "continue") {
      return render_to_continue(require(template_), request.at("variables"), text(request, "field"));
    }
    if (call == "grammar_allows") return grammar_allows(request);
    if (call == "describe_template") return describe_template(request);
    if (call == "parse_reply") return parse_reply(request);
    if (call == "structural_tag") return structural_tag_for(expectation_of(request));
    if (call == "valid_utf8") {
      const std::vector<std::uint8_t> bytes = request.at("bytes");
      return valid_utf8(std::string(bytes.begin(), bytes.end()));
    }
    if (call == "load_tokenizer") return tokenizer_.emplace(text(request, "folder")).size();
    if (call != "load_template") throw std::logic_error("unknown call: " + call);
    template_ = ChatTemplate::load(text(request, "folder"));
    return template_.has_value();
  }

 private:
  static std::string text(const Json& request, const char* key) { return request.at(key); }

  Json describe_template(const Json& request) const {
    const Dialect dialect = choose_dialect(require(template_), request.value("tool_call_parser", "auto"),
                                           request.value("reasoning_parser", "auto"));
    return {{"dialect", dialect.tools},
            {"reasoning_dialect", dialect.reasoning},
            {"reasoning", reasoning_after(text(request, "prompt"), request.value("continued", ""), dialect)}};
  }

  // Each piece is a JSON string of its own, which cannot be written unless it is valid UTF-8.
  Json decode(const Json& request) const {
    using Start = Detokenizer::Start;
    using Specials = Detokenizer::Specials;
    Detokenizer detokenizer(require(tokenizer_),
                            request.at("continues") ? Start::continuation : Start::new_text,
                            request.at("keeps_specials") ? Specials::kept : Specials::skipped);
    Json pieces = Json::array();
    for (const Json& token : request.at("tokens")) pieces.push_back(detokenizer.push(token));
    pieces.push_back(detokenizer.finish());
    return pieces;
  }

  std::optional<Tokenizer> tokenizer_;
  std::optional<ChatTemplate> template_;
};

void serve() {
  Driver driver;
  for (std::string line; std::getline(std::cin, line);) {
    Json reply;
    try {
      reply["result"] = driver.answer(Json::parse(line));
    } catch (const std::runtime_error& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << reply.dump() << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace baton::model

int main() {
  std::ios::sync_with_stdio(false);
  try {
    baton::model::serve();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
