// Streams chat answers from a server with OpenAI's API.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace baton::chat {

struct Message {
  std::string role;
  std::string content;
};

struct AnswerHandlers {
  std::function<void(std::string_view)> on_text;
  std::function<bool()> interrupted;  // Asked after each signal, and at least once a second.
};

// For CURLOPT_NOPROXY: curl would send even a request for this machine to the environment's proxy.
std::string hosts_without_proxy();

// `url` is the server's root, with or without /v1 and a last slash. `route` is such as "models".
std::string api_url(std::string_view url, std::string_view route);

// Returns when the answer is complete or was interrupted. Throws, with one line for the user, if the server
// cannot be reached, refuses, or breaks off. An answer that has begun is resumed, for up to 20 s after
// its last event. `fields` is an object with more of the request, such as its temperature.
void stream_answer(const std::string& endpoint, const std::vector<Message>& messages,
                   const nlohmann::json& fields, const AnswerHandlers& handlers);

}  // namespace baton::chat
