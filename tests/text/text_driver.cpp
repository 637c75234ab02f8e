// Lets Python tests call the text layer: one JSON request a line in, one JSON answer a line out.
#include <iostream>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "model/text/chat_template.hpp"
#include "model/text/detokenizer.hpp"
#include "model/text/tokenizer.hpp"

namespace baton::model {
namespace {

using Json = nlohmann::ordered_json;

template <typename Loaded>
const Loaded& require(const std::optional<Loaded>& loaded) {
  if (!loaded) throw std::logic_error("nothing is loaded");
  return *loaded;
}

class Driver {
 public:
  Json answer(const Json& request) {
    const std::string call = request.at("call");
    if (call == "encode") return require(tokenizer_).encode(text(request, "text"), request.at("add_special"));
    if (call == "decode") return decode(request);
    if (call == "render") return require(template_).render(request.at("variables"));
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

  // Each piece is a JSON string of its own, which cannot be written unless it is valid UTF-8.
  Json decode(const Json& request) const {
    using Start = Detokenizer::Start;
    Detokenizer detokenizer(require(tokenizer_),
                            request.at("continues") ? Start::continuation : Start::new_text);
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
