#include "actors/front/gateway/translate/chat_builder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace baton::http {
namespace {

void append_text(Json& message, const char* field, std::string_view separator, std::string_view text) {
  if (!message.contains(field)) message[field] = "";
  auto& all = message[field].get_ref<std::string&>();
  if (!all.empty() && !text.empty()) all += separator;
  all += text;
}

}  // namespace

Json& ChatBuilder::add_message(std::string_view role, std::string_view text) {
  takes_more_ = false;
  return messages_.emplace_back(Json{{"role", role}, {"content", text}});
}

void ChatBuilder::add_system(std::string_view text) {
  if (messages_.empty() || keeps_later_system_) {
    add_message("system", text);
  } else if (ends_with("system")) {
    append_text(messages_.back(), "content", "\n\n", text);
  } else {
    continue_user(text);
    takes_more_ = true;  // Some templates refuse two messages of the user's in a row.
  }
}

void ChatBuilder::add_user(std::string_view text) {
  if (std::exchange(takes_more_, false)) return continue_user(text);
  add_message("user", text);
}

void ChatBuilder::continue_user(std::string_view text) {
  append_text(ends_with("user") ? messages_.back() : add_message("user", ""), "content", "\n\n", text);
}

Json& ChatBuilder::reply() {
  if (!ends_with("assistant") || !takes_more_) add_message("assistant", "");
  takes_more_ = true;
  return messages_.back();
}

void ChatBuilder::add_reasoning(std::string_view text) {
  if (!text.empty()) append_text(reply(), "reasoning_content", "\n", text);
}

void ChatBuilder::add_answer(std::string_view text) {
  append_text(reply(), "content", "", text);
}

void ChatBuilder::add_call(std::string_view id, std::string_view name, Json arguments, std::string field,
                           bool is_whole) {
  reply()["tool_calls"].push_back({{"id", id},
                                   {"type", "function"},
                                   {"function", {{"name", name}, {"arguments", std::move(arguments)}}}});
  unanswered_.emplace(id, calls_.size());
  calls_.push_back({messages_.size() - 1, std::string(id), std::move(field), is_whole});
}

void ChatBuilder::end_finished_reply() {
  if (ends_with("assistant") && messages_.back()["content"] != "" && !messages_.back().contains("tool_calls"))
    takes_more_ = false;
}

void ChatBuilder::add_result(std::string_view id, std::string_view text, const std::string& field) {
  const auto call = unanswered_.lower_bound(id);
  if (call == unanswered_.end() || call->first != id)
    throw invalid_field(field,
                        fmt::format("is '{}', but no earlier call with that id lacks a result", excerpt(id)));
  calls_[call->second].result = text;
  unanswered_.erase(call);
  takes_more_ = false;
}

void ChatBuilder::keep_reasoning_of_last(int turns) {
  bool has_reasoned = false;
  for (auto message = messages_.rbegin(); message != messages_.rend(); ++message) {
    if ((*message)["role"] == "user" && std::exchange(has_reasoned, false)) turns -= 1;
    if (turns <= 0) message->erase("reasoning_content");
    if (message->contains("reasoning_content")) has_reasoned = true;
  }
}

void ChatBuilder::keep_reasoning_of_current_turn() {
  const auto is_users = [](const Json& message) { return message["role"] == "user"; };
  std::for_each(std::find_if(messages_.rbegin(), messages_.rend(), is_users), messages_.rend(),
                [](Json& message) { message.erase("reasoning_content"); });
}

Json ChatBuilder::take_messages() {
  Json all = Json::array();
  auto call = calls_.begin();
  for (std::size_t place = 0; place < messages_.size(); ++place) {
    all.push_back(std::move(messages_[place]));
    for (; call != calls_.end() && call->reply == place; ++call) {
      const bool is_last = std::next(call) == calls_.end() || std::next(call)->reply != place;
      if (call->result) {
        all.push_back({{"role", "tool"}, {"content", std::move(*call->result)}, {"tool_call_id", call->id}});
      } else if (call->is_whole || !is_last) {
        throw invalid_field(
            call->field, fmt::format("names the call '{}', which has no result after it", excerpt(call->id)));
      }
    }
  }
  return all;
}

// A JSON object copies all its values when it grows. So the large ones go first, and come back last.
void rewrite_as_chat(Json& body, std::initializer_list<const char*> translated, Json changes, Json messages) {
  for (const char* field : translated) body.erase(field);
  for (auto& [key, value] : changes.get_ref<Json::object_t&>()) body[key] = std::move(value);
  body["messages"] = std::move(messages);
}

}  // namespace baton::http
