// Writes the choices of /v1/chat/completions, with their reasoning and their tool calls.
#include <fmt/format.h>

#include <utility>

#include "actors/front/gateway/api/logprobs.hpp"
#include "actors/front/gateway/api/openai_writer.hpp"
#include "actors/front/gateway/http/json_text.hpp"
#include "model/text/reply/reply_parser.hpp"

namespace baton::http {
namespace {

class ChatWriter final : public OpenAiWriter {
 public:
  explicit ChatWriter(const Subject& subject)
      : OpenAiWriter(subject, subject.request.delivery.stream ? "chat.completion.chunk" : "chat.completion"),
        is_streamed_(subject.request.delivery.stream),
        replies_(subject.answers.size()) {}

 private:
  struct Reply {
    model::ReplyDelta unsent;
    std::string logprobs;  // JSON list items, without the brackets.
    int reasoning_tokens = 0;
    bool has_role = false;
  };

  void add_text(std::size_t index, const Piece& piece) override {
    model::ReplyDelta& unsent = replies_[index].unsent;
    (subject_.request.delivery.separates_reasoning ? unsent.reasoning : unsent.content) += piece.reasoning;
    unsent.content += piece.text;
    for (const model::CallDelta& call : piece.calls) {
      if (!unsent.calls.empty() && unsent.calls.back().index == call.index) {
        unsent.calls.back().arguments += call.arguments;
      } else {
        unsent.calls.push_back(call);
      }
    }
    if (piece.is_reasoning) replies_[index].reasoning_tokens += 1;
  }

  void add_logprobs(std::size_t index, const Piece& piece) override {
    append_item(replies_[index].logprobs, chat_logprob(piece.sampled, subject_.model.tokenizer));
  }

  bool has_text(std::size_t index) const override {
    const model::ReplyDelta& unsent = replies_[index].unsent;
    return !unsent.content.empty() || !unsent.reasoning.empty() || !unsent.calls.empty();
  }

  std::size_t unsent_bytes(std::size_t index) const override {
    const Reply& reply = replies_[index];
    std::size_t bytes = reply.unsent.content.size() + reply.unsent.reasoning.size() + reply.logprobs.size();
    for (const model::CallDelta& call : reply.unsent.calls) bytes += sizeof(call) + call.arguments.size();
    return bytes;
  }

  void write_members(std::string& out, std::size_t index, bool with_logprobs) override {
    Reply& reply = replies_[index];
    const model::ReplyDelta unsent = std::exchange(reply.unsent, {});
    const bool is_all_else = !unsent.calls.empty() || (is_streamed_ && !unsent.reasoning.empty());
    out += is_streamed_ ? R"("delta":{)" : R"("message":{)";
    if (!std::exchange(reply.has_role, true)) out += R"("role":"assistant",)";
    out += R"("content":)";
    out += unsent.content.empty() && is_all_else ? "null" : json_string(unsent.content);
    if (!unsent.reasoning.empty()) out += R"(,"reasoning_content":)" + json_string(unsent.reasoning);
    if (!unsent.calls.empty()) out += fmt::format(R"(,"tool_calls":[{}])", calls(index, unsent.calls));
    out += R"(},"logprobs":)";
    out += with_logprobs ? fmt::format(R"({{"content":[{}]}})", std::exchange(reply.logprobs, {})) : "null";
  }

  std::string calls(std::size_t choice, const std::vector<model::CallDelta>& deltas) const {
    const std::string_view unique = std::string_view(subject_.name).substr(subject_.name.find('-') + 1);
    std::string list;
    for (const model::CallDelta& call : deltas) {
      std::string item = is_streamed_ ? fmt::format(R"({{"index":{},)", call.index) : "{";
      if (call.name.empty()) {
        item += R"("function":{)";
      } else {
        item += fmt::format(R"("id":"call_{}_{}_{}","type":"function","function":{{"name":{},)", unique,
                            choice, call.index, json_string(call.name));
      }
      append_item(list, fmt::format(R"({}"arguments":{}}}}})", item, json_string(call.arguments)));
    }
    return list;
  }

  std::optional<int> reasoning_tokens(std::size_t index) const override {
    if (subject_.model.dialect.reasoning == model::ReasoningDialect::none) return std::nullopt;
    return replies_[index].reasoning_tokens;
  }

  bool is_streamed_;
  std::vector<Reply> replies_;
};

}  // namespace

std::unique_ptr<Writer> make_chat_writer(const Subject& subject) {
  return std::make_unique<ChatWriter>(subject);
}

}  // namespace baton::http
