// Writes the response of /v1/responses and its stream's events, and stores the response.
#include <fmt/format.h>

#include "actors/front/gateway/api/item_writer.hpp"
#include "actors/front/gateway/http/json_text.hpp"
#include "actors/front/gateway/translate/response_ids.hpp"

namespace baton::http {
namespace {

class ResponsesWriter final : public ItemWriter {
 public:
  ResponsesWriter(const Subject& subject, const Services& services)
      : ItemWriter(subject),
        request_(subject.request.responses),
        id_(response_id(subject.name, services.settings.stream_secret)),
        store_(services.responses.own()),
        tenant_(services.tenant),
        is_stored_(request_.stores && store_.is_on()) {}

  void write_document(std::string& out) override { out += finish(); }

 private:
  enum class Phase : std::uint8_t { opened, closed };

  void on_start() override {
    const std::string members = R"(,"response":)" + response({.status = "in_progress"}, "");
    add_numbered("response.created", members);
    add_numbered("response.in_progress", members);
  }

  void on_open(std::size_t item) override {
    add_numbered("response.output_item.added",
                 fmt::format(R"(,"output_index":{},"item":{})", item, item_object(item, Phase::opened)));
    if (items_[item].kind != Item::Kind::call)
      add_about(item, "response.content_part.added", R"("part":)" + part(item));
  }

  void on_delta(std::size_t item, std::string_view text, std::string_view logprobs) override {
    add_about(item, event_stem(item) + ".delta",
              R"("delta":)" + json_string(text) + logprobs_member(item, logprobs));
  }

  void on_close(std::size_t index) override {
    const Item& item = items_[index];
    if (item.kind == Item::Kind::call) {
      add_about(index, event_stem(index) + ".done",
                fmt::format(R"({},"arguments":{})", tool_members(item), json_string(item.text)));
    } else {
      add_about(index, event_stem(index) + ".done",
                R"("text":)" + json_string(item.text) + logprobs_member(index, item.logprobs));
      add_about(index, "response.content_part.done", R"("part":)" + part(index));
    }
    add_numbered("response.output_item.done",
                 fmt::format(R"(,"output_index":{},"item":{})", index, item_object(index, Phase::closed)));
  }

  void on_end() override {
    add_numbered(is_complete() ? "response.completed" : "response.incomplete", R"(,"response":)" + finish());
  }

  // OpenAI's SDKs raise an exception for an event with `error`. Other clients wait for response.failed.
  void on_failure(const ApiError& error) override {
    is_stored_ = false;
    const std::string message = json_string(error.what());
    add_numbered("error", fmt::format(R"(,"code":"{}","message":{},"param":null,"error":{})", error.code(),
                                      message, error.object(ErrorShape::openai)));
    const std::string failure =
        fmt::format(R"({{"code":"{}","message":{}}})",
                    error.status() == 429 ? "rate_limit_exceeded" : "server_error", message);
    add_numbered(
        "response.failed",
        R"(,"response":)" + response({.status = "failed", .error = failure, .usage = usage()}, output()));
  }

  void add_numbered(std::string_view type, std::string_view members) {
    add_event(type, fmt::format(R"(,"sequence_number":{}{})", events_added_++, members));
  }

  void add_about(std::size_t item, std::string_view type, std::string_view members) {
    add_numbered(type,
                 fmt::format(R"(,"item_id":"{}","output_index":{},{}{})", id_of(item), item,
                             items_[item].kind == Item::Kind::call ? "" : R"("content_index":0,)", members));
  }

  std::string event_stem(std::size_t item) const {
    if (items_[item].kind == Item::Kind::call) return "response.function_call_arguments";
    return items_[item].kind == Item::Kind::text ? "response.output_text" : "response.reasoning_text";
  }

  std::string id_of(std::size_t item) const {
    const Item::Kind kind = items_[item].kind;
    return item_id(kind == Item::Kind::call ? "fc" : kind == Item::Kind::text ? "msg" : "rs", id_, item);
  }

  std::string logprobs_member(std::size_t item, std::string_view logprobs) const {
    return items_[item].kind == Item::Kind::text ? fmt::format(R"(,"logprobs":[{}])", logprobs) : "";
  }

  std::string tool_members(const Item& call) const {
    const auto space = request_.namespace_lengths.find(call.name);
    if (space == request_.namespace_lengths.end()) return R"("name":)" + json_string(call.name);
    return fmt::format(R"("name":{},"namespace":{})", json_string(call.name.substr(space->second + 1)),
                       json_string(call.name.substr(0, space->second)));
  }

  std::string part(std::size_t index) const {
    const Item& item = items_[index];
    if (item.kind == Item::Kind::reasoning)
      return fmt::format(R"({{"type":"reasoning_text","text":{}}})", json_string(item.text));
    return fmt::format(R"({{"type":"output_text","text":{},"annotations":[],"logprobs":[{}]}})",
                       json_string(item.text), item.logprobs);
  }

  std::string item_object(std::size_t index, Phase phase) const {
    const Item& item = items_[index];
    const std::string_view status = phase == Phase::opened ? "in_progress"
                                    : item.is_whole        ? "completed"
                                                           : "incomplete";
    const std::string head = fmt::format(R"("id":"{}","status":"{}")", id_of(index), status);
    if (item.kind == Item::Kind::call) {
      return fmt::format(R"({{{},"type":"function_call","call_id":"{}",{},"arguments":{}}})", head,
                         item_id("call", subject_.name, index), tool_members(item), json_string(item.text));
    }
    return fmt::format(R"({{{},{},"content":[{}]}})", head,
                       item.kind == Item::Kind::text ? R"("type":"message","role":"assistant")"
                                                     : R"("type":"reasoning","summary":[])",
                       phase == Phase::opened ? "" : part(index));
  }

  std::string output() const {
    std::string list;
    for (std::size_t item = 0; item < items_.size(); ++item)
      append_item(list, item_object(item, Phase::closed));
    return list;
  }

  std::string usage() const {
    const std::size_t prompt = answer_.question().prompt.tokens.size();
    return fmt::format(
        R"({{"input_tokens":{},"input_tokens_details":{{"cached_tokens":{},"cache_write_tokens":0}},)"
        R"("output_tokens":{},"output_tokens_details":{{"reasoning_tokens":{}}},"total_tokens":{}}})",
        prompt, answer_.cached().total(), answer_.tokens_taken(), reasoning_tokens_,
        prompt + answer_.tokens_taken());
  }

  bool is_complete() const { return answer_.finished() == Finish::stop && !has_broken_call(); }

  // All but `status` are JSON.
  struct State {
    std::string_view status;
    std::string error = "null";
    std::string incomplete_details = "null";
    std::string usage = "null";
  };

  // A response object is these two texts. The store shares the first between responses.
  std::string opening() const { return fmt::format("{{{},", request_.lasting_settings); }

  std::string rest(const State& state, std::string_view output_items) const {
    const model::Sampling& sampling = answer_.question().options->generation.sampling;
    return fmt::format(
        R"("id":"{}","object":"response","created_at":{},"model":{},"status":"{}","error":{},)"
        R"("incomplete_details":{},"output":[{}],"usage":{},"store":{},"temperature":{},"top_p":{},{}}})",
        id_, subject_.created, json_string(subject_.request.model_name), state.status, state.error,
        state.incomplete_details, output_items, state.usage, is_stored_, sampling.temperature, sampling.top_p,
        request_.other_settings);
  }

  std::string response(const State& state, std::string_view output_items) const {
    return opening() + rest(state, output_items);
  }

  // The response is stored before its client can know that it has ended.
  std::string finish() {
    State state{.status = is_complete() ? "completed" : "incomplete", .usage = usage()};
    if (!is_complete()) {
      state.incomplete_details =
          answer_.finished() == Finish::length ? R"({"reason":"max_output_tokens"})" : R"({"reason":null})";
    }
    const std::string output_items = output();
    if (is_stored_) {
      is_stored_ = store_.put(tenant_,
                              {id_, subject_.request.earlier_items, request_.input_items, output_items,
                               opening(), rest(state, output_items)},
                              ResponseStore::Clock::now());
    }
    return response(state, output_items);
  }

  const ResponsesRequest& request_;
  std::string id_;
  ResponseStore& store_;
  const Tenant& tenant_;
  bool is_stored_;
  int events_added_ = 0;
};

}  // namespace

std::unique_ptr<Writer> make_responses_writer(const Subject& subject, const Services& services) {
  return std::make_unique<ResponsesWriter>(subject, services);
}

}  // namespace baton::http
