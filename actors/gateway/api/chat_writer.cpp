// The choices of /v1/chat/completions, with their reasoning and their tool calls.
#include <fmt/format.h>

#include <utility>

#include "actors/gateway/api/logprobs.hpp"
#include "actors/gateway/api/openai_writer.hpp"
#include "actors/gateway/http/json_text.hpp"
#include "model/text/reply/reply_parser.hpp"

namespace baton::http {
namespace {

void append(model::ReplyDelta& reply, model::ReplyDelta more) {
  reply.reasoning += more.reasoning;
  reply.content += more.content;
  for (model::CallDelta& call : more.calls) {
    if (!reply.calls.empty() && reply.calls.back().index == call.index) {
      reply.calls.back().arguments += call.arguments;
    } else {
      reply.calls.push_back(std::move(call));
    }
  }
}

class ChatWriter final : public OpenAiWriter {
 public:
  explicit ChatWriter(const Subject& subject)
      : OpenAiWriter(subject, subject.request.delivery.stream ? "chat.completion.chunk" : "chat.completion"),
        is_streamed_(subject.request.delivery.stream) {
    while (replies_.size() < subject.answers.size()) {
      replies_.push_back({model::ReplyParser(subject.request.expectation)});
    }
  }

 private:
  struct Reply {
    model::ReplyParser parser;
    model::ReplyDelta unsent;
    std::string logprobs;  // The inside of a list.
    int reasoning_tokens = 0;
    bool has_role = false;
    bool has_calls = false;
  };

  void add_text(std::size_t index, const std::string& text, bool is_last) override {
    Reply& reply = replies_[index];
    const bool was_reasoning = reply.parser.is_reasoning();
    append(reply.unsent, reply.parser.push(text));
    if (is_last) {
      append(reply.unsent, reply.parser.finish());
    } else if (was_reasoning || reply.parser.is_reasoning()) {
      reply.reasoning_tokens += 1;
    }
    if (!reply.unsent.calls.empty()) reply.has_calls = true;
  }

  void add_logprobs(std::size_t index, const Piece& piece) override {
    append_item(replies_[index].logprobs, chat_logprob(piece.sampled, subject_.model.tokenizer));
  }

  bool has_text(std::size_t index) const override {
    const model::ReplyDelta& unsent = replies_[index].unsent;
    return !unsent.content.empty() || !unsent.reasoning.empty() || !unsent.calls.empty();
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

  bool has_called_tools(std::size_t index) const override { return replies_[index].has_calls; }

  std::optional<int> reasoning_tokens(std::size_t index) const override {
    if (!subject_.model.dialect.thinks) return std::nullopt;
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
