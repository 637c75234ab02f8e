#include "config/request_defaults.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

namespace baton::config {
namespace {

constexpr auto preferable_params = std::to_array<std::string_view>(
    {"temperature", "top_p", "top_k", "min_p", "repetition_penalty", "presence_penalty", "frequency_penalty",
     "logit_bias", "sampling_seed", "max_new_tokens", "min_new_tokens", "ignore_eos", "stop",
     "stop_token_ids", "no_stop_trim", "skip_special_tokens"});

}  // namespace

std::string chat_template_kwargs_of(const Value& value) {
  std::string text = value.json_object();
  const auto object = nlohmann::json::parse(text);
  for (const char* name : {"messages", "tools", "add_generation_prompt"}) {
    if (object.contains(name)) value.fail(fmt::format("sets {}, which only a request can", name));
  }
  if (object.contains("chat_template"))
    value.fail("sets chat_template; put the template in a file, and name that in model.chat_template");
  // A template would treat the text "false" as true.
  for (const char* name : {"enable_thinking", "thinking"}) {
    if (object.contains(name) && !object[name].is_boolean())
      value.fail(fmt::format("must have true or false, without quotes, for {}", name));
  }
  return text;
}

std::string preferred_sampling_params_of(const Value& value) {
  std::string text = value.json_object();
  const auto object = nlohmann::json::parse(text);
  for (const auto& item : object.items()) {
    if (std::ranges::count(preferable_params, item.key()) > 0) continue;
    value.fail(
        fmt::format("sets {}, but can set only {}", quote(item.key()), fmt::join(preferable_params, ", ")));
  }
  return text;
}

}  // namespace baton::config
