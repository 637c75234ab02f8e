// Writes the message of /v1/messages, and its stream's events.
#include <fmt/format.h>

#include "actors/front/gateway/api/item_writer.hpp"
#include "actors/front/gateway/http/json_text.hpp"
#include "actors/front/gateway/translate/anthropic_blocks.hpp"
#include "actors/front/gateway/translate/response_ids.hpp"

namespace baton::http {
namespace {

class AnthropicWriter final : public ItemWriter {
 public:
  explicit AnthropicWriter(const Subject& subject) : ItemWriter(subject) {}

  void write_document(std::string& out) override {
    std::string blocks;
    for (std::size_t item = 0; item < items_.size(); ++item) append_item(blocks, block(item));
    out += message(blocks, ending(), answer_.tokens_taken());
  }

 private:
  void on_start() override {
    add_event("message_start",
              R"(,"message":)" + message("", R"("stop_reason":null,"stop_sequence":null)", 0));
  }

  void on_open(std::size_t item) override {
    add_event("content_block_start", fmt::format(R"(,"index":{},"content_block":{})", item, block(item)));
  }

  void on_delta(std::size_t item, std::string_view text, std::string_view) override {
    const Item::Kind kind = items_[item].kind;
    if (kind == Item::Kind::text) add_delta(item, "text_delta", "text", text);
    if (kind == Item::Kind::call) add_delta(item, "input_json_delta", "partial_json", text);
    if (kind == Item::Kind::reasoning && !omits_thinking())
      add_delta(item, "thinking_delta", "thinking", text);
  }

  void on_close(std::size_t item) override {
    if (items_[item].kind == Item::Kind::reasoning)
      add_delta(item, "signature_delta", "signature", signature(item));
    add_event("content_block_stop", fmt::format(R"(,"index":{})", item));
  }

  void on_end() override {
    add_event("message_delta", fmt::format(R"(,"delta":{{{}}},{})", ending(), usage(answer_.tokens_taken())));
    add_event("message_stop", "");
  }

  void on_failure(const ApiError& error) override {
    add_event("error", R"(,"error":)" + error.object(ErrorShape::anthropic));
  }

  void add_delta(std::size_t item, std::string_view type, std::string_view field, std::string_view text) {
    add_event("content_block_delta", fmt::format(R"(,"index":{},"delta":{{"type":"{}","{}":{}}})", item, type,
                                                 field, json_string(text)));
  }

  bool omits_thinking() const { return subject_.request.messages.omits_thinking; }

  std::string signature(std::size_t item) const {
    return signature_holding(omits_thinking() ? items_[item].text : "");
  }

  // A block that has only just opened has no text.
  std::string block(std::size_t index) const {
    const Item& item = items_[index];
    if (item.kind == Item::Kind::text)
      return fmt::format(R"({{"type":"text","text":{}}})", json_string(item.text));
    if (item.kind == Item::Kind::reasoning) {
      return fmt::format(R"({{"type":"thinking","thinking":{},"signature":"{}"}})",
                         json_string(omits_thinking() ? "" : item.text),
                         item.text.empty() ? "" : signature(index));
    }
    // Where it is not streamed, the parser gives only whole calls, and so `input` is valid JSON.
    return fmt::format(R"({{"type":"tool_use","id":"{}","name":{},"input":{}}})",
                       item_id("toolu", subject_.name, index), json_string(item.name),
                       item.text.empty() ? "{}" : item.text);
  }

  std::string message(std::string_view blocks, std::string_view ending, int output_tokens) const {
    return fmt::format(R"({{"id":{},"type":"message","role":"assistant","model":{},"content":[{}],{},{}}})",
                       json_string(subject_.name), json_string(subject_.request.model_name), blocks, ending,
                       usage(output_tokens));
  }

  std::string_view stop_reason() const {
    // Of Anthropic's reasons, only this one says that the server has stopped the reply for good.
    if (answer_.finished() == Finish::abort) return "refusal";
    if (answer_.finished() == Finish::length) {
      const bool had_all = answer_.question().max_new_tokens == subject_.request.asked_tokens;
      return had_all ? "max_tokens" : "model_context_window_exceeded";
    }
    if (answer_.has_whole_calls()) return "tool_use";
    if (has_broken_call())
      return "schema_enforcement_failed";  // It tells the client to run none of the calls.
    return answer_.matched().starts_with('"') ? "stop_sequence" : "end_turn";
  }

  std::string ending() const {
    const std::string_view reason = stop_reason();
    return fmt::format(R"("stop_reason":"{}","stop_sequence":{})", reason,
                       reason == "stop_sequence" ? answer_.matched() : "null");
  }

  // The three counts of input add up to the prompt. Writing to the cache costs nothing more, so it is not
  // counted.
  std::string usage(int output_tokens) const {
    const int cached = answer_.cached().total();
    return fmt::format(
        R"("usage":{{"input_tokens":{},"cache_creation_input_tokens":0,"cache_read_input_tokens":{},)"
        R"("output_tokens":{},"output_tokens_details":{{"thinking_tokens":{}}}}})",
        std::ssize(answer_.question().prompt.tokens) - cached, cached, output_tokens, reasoning_tokens_);
  }
};

}  // namespace

std::unique_ptr<Writer> make_anthropic_writer(const Subject& subject) {
  return std::make_unique<AnthropicWriter>(subject);
}

}  // namespace baton::http
