// The translation of requests to /v1/responses and /v1/messages. An input is "R" or "M", a byte for the
// model's traits, and the body.
#include <nlohmann/json.hpp>
#include <set>

#include "actors/front/gateway/translate/anthropic.hpp"
#include "actors/front/gateway/translate/response_ids.hpp"
#include "actors/front/gateway/translate/responses.hpp"
#include "tests/fuzz/target.hpp"

namespace baton::fuzz {
namespace {

using http::Json;

constexpr std::size_t most_body_values = 1 << 16;

void check_chat(const Json& chat, const http::ChatTraits& traits) {
  std::set<std::string> calls;
  for (const Json& message : chat.at("messages")) {
    const std::string role = message.at("role");
    require(message.at("content").is_string(), "content is text");
    require(role != "system" || traits.keeps_later_system || &message == &chat["messages"].front(),
            "only a template that keeps them gets later system messages");
    require(role != "tool" || calls.contains(message.at("tool_call_id")), "a result follows its call");
    for (const Json& call : message.value("tool_calls", Json::array())) calls.insert(call.at("id"));
  }
  for (const Json& tool : chat.at("tools"))
    require(tool.at("function").at("name").is_string(), "a tool has a name");
  chat.dump();  // Throws on invalid UTF-8.
}

void check_responses(Json& body, const http::ChatTraits& traits) {
  static const Json outputs = Json::parse(R"([{"id": "msg_1_0", "role": "assistant", "content": "Hi"}])");
  const http::References references = http::references_in(http::Fields(body));
  http::keeper_of(references.previous_response);
  Json next_turn = body;
  http::FieldNames names;
  const http::ResponsesRequest request =
      http::translate_responses_request(body, Json::array(), outputs, traits, names);
  const std::string echo = "{" + request.lasting_settings + "," + request.other_settings + "}";
  require(Json::accept(echo) && echo.find('\n') == std::string::npos, "the settings fit into an event");
  require(request.input_items.find('\n') == std::string::npos,
          "items have no line break, which would end a turn");
  if (!request.stores) return;
  next_turn.erase("input");
  http::translate_responses_request(next_turn, Json::parse("[" + request.input_items + "]"), {}, traits,
                                    names);
  require(next_turn["messages"] == body["messages"], "stored items give the same messages as they first did");
}

Verdict check_translation(std::string_view input) {
  const bool is_responses = take_byte(input) == 'R';
  const std::uint8_t flags = take_byte(input);
  const http::ChatTraits traits{(flags & 1) != 0, (flags & 2) != 0};
  try {
    Json body = http::parse_body(input, most_body_values);
    http::FieldNames names;
    is_responses ? check_responses(body, traits)
                 : void(http::translate_messages_request(body, traits, names));
    check_chat(body, traits);
    return Verdict::accepted;
  } catch (const http::ApiError& error) {
    require(error.status() == 400, "a refusal is a 400");
    require(error.param().empty() || mentions(error, error.param()), "a refusal names its field");
    require(Json::accept(error.json(http::ErrorShape::anthropic)), "a refusal is JSON");
    return Verdict::refused;
  }
}

}  // namespace

Target translation_target() {
  return {
      .check = check_translation,
      .seeds =
          {R"(R0{"instructions":"a","input":"b","previous_response_id":"resp_0123456789abcdef01234567-0123456789abcdef01234567",)"
           R"("text":{"verbosity":"low","format":{"type":"json_schema","schema":{}}},"max_output_tokens":9})",
           R"(R1{"input":[{"role":"developer","content":[{"type":"input_text","text":"a"}]},{"id":"msg_1_0"},)"
           R"({"type":"reasoning","summary":[{"text":"b"}]},)"
           R"({"type":"function_call","call_id":"c","name":"f","namespace":"n","arguments":"{}"},)"
           R"({"type":"function_call_output","call_id":"c","output":"d"},{"role":"system","content":"e"}],)"
           R"("reasoning":{"context":"current_turn"},"include":["message.output_text.logprobs"]})",
           R"(R2{"input":"a","tools":[{"type":"namespace","name":"n","description":"b","tools":[)"
           R"({"type":"function","name":"f","parameters":{},"strict":true}]}],)"
           R"("tool_choice":{"type":"allowed_tools","mode":"auto","tools":[{"type":"function","name":"f"}]}})",
           R"(M0{"system":[{"type":"text","text":"x-anthropic-billing-header: 1"}],"messages":[)"
           R"({"role":"user","content":[{"type":"document","source":{"type":"content","content":"a"}}]},)"
           R"({"role":"system","content":"b"},{"role":"assistant","content":[)"
           R"({"type":"thinking","signature":"YmF0b246SG0="},{"type":"tool_use","id":"c","name":"f","input":{}}]},)"
           R"({"role":"user","content":[{"type":"tool_result","tool_use_id":"c","is_error":true}]}],)"
           R"("context_management":{"edits":[{"type":"clear_thinking_1","keep":{"value":1}}]}})",
           R"(M3{"messages":[{"role":"assistant","content":"a"}],"stop_sequences":["b"],"thread":{"type":"create"},)"
           R"("tools":[{"name":"f","input_schema":{},"input_examples":[{}]}],"tool_choice":{"type":"tool","name":"f"},)"
           R"("thinking":{"type":"adaptive","display":"omitted"},)"
           R"("output_config":{"effort":"low","format":{"type":"json_schema","schema":{}}}})"},
      .words = words_of(
          R"(null [] {} "" 1e999 -1 true \ud800 \u0000 "user" "assistant" "system" "type":"text", "role": )"
          R"("content": "store":false, "item_reference" "refusal" "redacted_thinking" "all" "any" ==== _)")};
}

}  // namespace baton::fuzz
