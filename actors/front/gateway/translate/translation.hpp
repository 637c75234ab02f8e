// A request to /v1/responses or /v1/messages is translated into the body of a chat completion, and is then
// read as one. So sampling, tools, grammars and baton's own fields are written once, for all three APIs.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "actors/front/gateway/http/api_error.hpp"

namespace baton::http {

inline constexpr std::size_t max_tools = 1024;

// What a translation must know of the model.
struct ChatTraits {
  // Whether the chat template leaves a system message where it is, if it is not the first message. Others
  // refuse it, drop it, or move it to the front, which would end the cached prefix there in every turn.
  bool keeps_later_system = false;
  bool has_reasoning_switch = false;  // The config's chat_template_kwargs turn reasoning on or off.
};

// Gives the fields of a translated request the names that its client knows them by.
class FieldNames {
 public:
  // The same goes for the fields inside, as for "tools[0].function.name" inside "tools[0].function".
  void add(std::string in_chat, std::string in_request) {
    names_.emplace_back(std::move(in_chat), std::move(in_request));
  }

  // The first name that fits counts.
  ApiError rename(const ApiError& error) const {
    const std::string& field = error.param();
    for (const auto& [in_chat, in_request] : names_) {
      if (!field.starts_with(in_chat)) continue;
      const std::string rest = field.substr(in_chat.size());
      if (rest.empty() || rest.front() == '.' || rest.front() == '[') return error.about(in_request + rest);
    }
    return error;
  }

 private:
  std::vector<std::pair<std::string, std::string>> names_;
};

}  // namespace baton::http
