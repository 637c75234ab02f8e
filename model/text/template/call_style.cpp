#include "model/text/template/call_style.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "model/text/template/jinja/printing.hpp"
#include "model/text/template/message_values.hpp"

namespace baton::model {
namespace {

using jinja::List;
using jinja::Type;
using jinja::Value;

bool has_role(const Value& message, const char* role) {
  return member(message, "role") == Value(role);
}

bool has_calls(const Value& message) {
  const Value calls = member(message, "tool_calls");
  return calls.is(Type::list) && calls.is_true();
}

std::string content_of(const Value& message) {
  const Value content = member(message, "content");
  return content.is_true() ? content.string() : std::string();
}

Value arguments_as_text(const Value& function) {
  const Value arguments = member(function, "arguments");
  return arguments.is(Type::string) ? arguments : Value(to_json_text(arguments, {}));
}

Value restyled_arguments(const Value& function, CallStyle style) {
  if (style.arguments_are_text) return arguments_as_text(function);
  const Value arguments = member(function, "arguments");
  return arguments.is(Type::string) && !style.takes_text_too ? jinja::object({{"arguments", arguments}})
                                                             : arguments;
}

Value with_short_id(const Value& holder, const char* key) {
  constexpr std::size_t length = 9;
  const Value id = member(holder, key);
  if (!id.is(Type::string) || id.string().size() == length) return holder;
  const std::string digits = fmt::format("{:016x}", std::hash<std::string>()(id.string()));
  return with_member(holder, key, Value(digits.substr(0, length)));
}

Value with_content_in_reasoning(const Value& message) {
  const Value reasoning = member(message, "thinking");
  if (!reasoning.is(Type::string) || !reasoning.is_true() || !member(message, "content").is_true())
    return message;
  const Value both(reasoning.string() + "\n\n" + content_of(message));
  return with_member(with_member(message, "thinking", both), "content", Value(""));
}

Value with_restyled_calls(Value message, CallStyle style) {
  if (style.takes_content_or_reasoning) message = with_content_in_reasoning(message);
  if (!member(message, "content").is_true()) {
    message = with_member(message, "content", style.empty_content_is_none ? Value() : Value(""));
  }
  List calls = member(message, "tool_calls").items();
  for (Value& call : calls) {
    const Value function = member(call, "function");
    if (!function.is(Type::dict)) continue;
    call = with_member(call, "function",
                       with_member(function, "arguments", restyled_arguments(function, style)));
    if (style.has_short_ids) call = with_short_id(call, "id");
  }
  return with_member(message, "tool_calls", Value(std::move(calls)));
}

// Results are matched to calls by their ids, or else by their order.
void add_calls_one_by_one(const Value& message, const List& results, List& out) {
  const List calls = member(message, "tool_calls").items();
  std::map<std::string, std::size_t> places;
  for (std::size_t index = 0; index < calls.size(); ++index) {
    places.emplace(to_json_text(member(calls[index], "id"), {}), index);
  }
  std::vector<List> results_of(calls.size());
  for (std::size_t index = 0; index < results.size(); ++index) {
    const Value id = member(results[index], "tool_call_id");
    const auto place = id.is_true() ? places.find(to_json_text(id, {})) : places.end();
    results_of[place == places.end() ? std::min(index, calls.size() - 1) : place->second].push_back(
        results[index]);
  }
  for (std::size_t index = 0; index < calls.size(); ++index) {
    const Value holder = index == 0 ? message : jinja::message("assistant", "");
    out.push_back(with_member(holder, "tool_calls", Value(List{calls[index]})));
    out.insert(out.end(), results_of[index].begin(), results_of[index].end());
  }
}

List with_one_call_a_message(const List& messages) {
  List restyled;
  for (auto next = messages.begin(); next != messages.end();) {
    const Value& message = *next++;
    if (!has_calls(message) || member(message, "tool_calls").items().size() == 1) {
      restyled.push_back(message);
      continue;
    }
    const auto end =
        std::find_if(next, messages.end(), [](const Value& each) { return !has_role(each, "tool"); });
    add_calls_one_by_one(message, List(next, end), restyled);
    next = end;
  }
  return restyled;
}

Value with_calls_in_content(const Value& message) {
  std::string text = content_of(message);
  const Value calls = member(message, "tool_calls");
  for (const Value& call : calls.items()) {
    const Value function = member(call, "function");
    if (!text.empty()) text += '\n';
    text += fmt::format("<tool_call>\n{{\"name\": {}, \"arguments\": {}}}\n</tool_call>",
                        to_json_text(member(function, "name"), {}), arguments_as_text(function).string());
  }
  jinja::Dict entries = with_member(message, "content", Value(std::move(text))).entries();
  std::erase_if(entries, [](const auto& entry) { return entry.first == Value("tool_calls"); });
  return Value(std::move(entries));
}

// Results that follow each other make one turn, since some templates insist that the roles alternate.
List with_results_in_content(const List& messages) {
  List restyled;
  std::string results;
  const auto end_results = [&] {
    if (!results.empty()) restyled.push_back(jinja::message("user", std::exchange(results, {})));
  };
  for (const Value& message : messages) {
    if (has_role(message, "tool")) {
      if (!results.empty()) results += '\n';
      results += fmt::format("<tool_response>\n{}\n</tool_response>", content_of(message));
    } else {
      end_results();
      restyled.push_back(message);
    }
  }
  end_results();
  return restyled;
}

}  // namespace

Value restyle_calls(const Value& messages, CallStyle style) {
  if (!messages.is(Type::list)) return messages;
  List restyled = style.is_in_content ? with_results_in_content(messages.items()) : messages.items();
  if (style.has_one_call_a_message) restyled = with_one_call_a_message(restyled);
  for (Value& message : restyled) {
    if (style.has_short_ids) message = with_short_id(message, "tool_call_id");
    if (!has_calls(message)) continue;
    message = style.is_in_content ? with_calls_in_content(message) : with_restyled_calls(message, style);
  }
  return Value(std::move(restyled));
}

Value with_one_system_message(const Value& messages) {
  if (!messages.is(Type::list)) return messages;
  const List& all = messages.items();
  const auto end = std::ranges::find_if(all, [](const Value& each) {
    return !has_role(each, "system") || !member(each, "content").is(Type::string);
  });
  if (end - all.begin() < 2) return messages;
  std::string text = content_of(all.front());
  for (auto next = all.begin() + 1; next != end; ++next) text += "\n\n" + content_of(*next);
  List joined{with_member(all.front(), "content", Value(std::move(text)))};
  joined.insert(joined.end(), end, all.end());
  return Value(std::move(joined));
}

Value with_descriptions(const Value& tools) {
  if (!tools.is(Type::list)) return tools;
  List described = tools.items();
  for (Value& tool : described) {
    const Value function = member(tool, "function");
    if (function.is(Type::dict) && member(function, "description").is(Type::none))
      tool = with_member(tool, "function", with_member(function, "description", Value("")));
  }
  return Value(std::move(described));
}

Value with_system_text(const Value& messages, const std::string& text) {
  List all = messages.items();
  const auto end = std::ranges::find_if(all, [](const Value& each) { return !has_role(each, "system"); });
  if (end == all.begin()) {
    all.insert(end, jinja::message("system", text));
  } else {
    Value& last = *(end - 1);
    last = with_member(last, "content", Value(content_of(last) + "\n\n" + text));
  }
  return Value(std::move(all));
}

Value with_opening_text(const Value& messages, const std::string& text) {
  List all = messages.items();
  if (all.empty()) return messages;
  all.front() = with_member(all.front(), "content", Value(text + "\n\n" + content_of(all.front())));
  return Value(std::move(all));
}

}  // namespace baton::model
