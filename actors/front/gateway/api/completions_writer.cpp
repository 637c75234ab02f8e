// Writes the choices of /v1/completions.
#include <fmt/format.h>

#include <iterator>
#include <utility>

#include "actors/front/gateway/api/logprobs.hpp"
#include "actors/front/gateway/api/openai_writer.hpp"
#include "actors/front/gateway/http/json_text.hpp"

namespace baton::http {
namespace {

class CompletionsWriter final : public OpenAiWriter {
 public:
  explicit CompletionsWriter(const Subject& subject)
      : OpenAiWriter(subject, "text_completion"),
        unsent_(subject.answers.size()),
        offsets_(subject.answers.size()) {}

 private:
  // Each field but `text` holds JSON list items, without the brackets.
  struct Unsent {
    std::string text;
    std::string tokens;
    std::string logprobs;
    std::string top_logprobs;
    std::string offsets;
  };

  void add_text(std::size_t index, const Piece& piece) override { unsent_[index].text += piece.text; }

  void add_logprobs(std::size_t index, const Piece& piece) override {
    const model::Tokenizer& tokenizer = subject_.model.tokenizer;
    Unsent& unsent = unsent_[index];
    append_item(unsent.tokens, completion_token(piece.sampled.token, tokenizer));
    append_item(unsent.logprobs, piece.is_scored ? json_logprob(piece.sampled.logprob) : "null");
    append_item(unsent.top_logprobs,
                piece.is_scored ? completion_top_logprobs(piece.sampled, tokenizer) : "null");
    append_item(unsent.offsets, std::to_string(offsets_[index]));
    offsets_[index] += piece.characters;
  }

  bool has_text(std::size_t index) const override { return !unsent_[index].text.empty(); }

  std::size_t unsent_bytes(std::size_t index) const override {
    const auto& [text, tokens, logprobs, top_logprobs, offsets] = unsent_[index];
    return text.size() + tokens.size() + logprobs.size() + top_logprobs.size() + offsets.size();
  }

  void write_members(std::string& out, std::size_t index, bool with_logprobs) override {
    const Unsent unsent = std::exchange(unsent_[index], {});
    out += R"("text":)" + json_string(unsent.text);
    if (!with_logprobs) {
      out += R"(,"logprobs":null)";
      return;
    }
    fmt::format_to(std::back_inserter(out),
                   R"(,"logprobs":{{"tokens":[{}],"token_logprobs":[{}],"top_logprobs":[{}],)"
                   R"("text_offset":[{}]}})",
                   unsent.tokens, unsent.logprobs, unsent.top_logprobs, unsent.offsets);
  }

  std::vector<Unsent> unsent_;
  std::vector<std::size_t> offsets_;  // The characters so far.
};

}  // namespace

std::unique_ptr<Writer> make_completions_writer(const Subject& subject) {
  return std::make_unique<CompletionsWriter>(subject);
}

}  // namespace baton::http
