#include "actors/cli/verify/server.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <thread>

#include "actors/cli/client/chat_client.hpp"

namespace baton::verify {
namespace {

using nlohmann::json;

// The most that OpenAI's completions allow.
constexpr int likeliest_tokens = 5;
constexpr double listing_seconds = 30;
// A CPU can take hours over a long prompt.
constexpr double answer_seconds = 24 * 3600;
// For a server that is busy.
constexpr int most_tries = 20;
constexpr double longest_pause_seconds = 60;
constexpr std::size_t most_answer_bytes = 1 << 20;

std::string key_in(const char* variable) {
  const char* key = std::getenv(variable);
  return key == nullptr ? "" : key;
}

std::string excerpt(const std::string& text) {
  return json(text.substr(0, 300)).dump(-1, ' ', false, json::error_handler_t::replace);
}

Completion read_completion(const json& answer) {
  const json& choice = answer.at("choices").at(0);
  const json& logprobs = choice.at("logprobs");
  Completion completion{answer.at("usage").at("prompt_tokens"), choice.at("text")};
  for (std::size_t index = 0; index < logprobs.at("tokens").size(); ++index) {
    completion.choices.push_back({logprobs.at("tokens").at(index), logprobs.at("token_logprobs").at(index),
                                  logprobs.at("top_logprobs").at(index)});
  }
  return completion;
}

}  // namespace

Server::Server(std::string url, const char* key_variable)
    : url_(std::move(url)), pool_(key_in(key_variable)) {
  try {
    const json card = ask("models", "").at("data").at(0);
    model_ = card.at("id");
    if (card.contains("max_model_len") && card["max_model_len"].is_number())
      context_length_ = card["max_model_len"];
  } catch (const json::exception& error) {
    throw std::runtime_error(fmt::format("{} lists no model: {}", url_, error.what()));
  }
}

Completion Server::complete(const std::string& prompt) {
  const json request{{"model", model_},
                     {"prompt", prompt},
                     {"max_tokens", answer_tokens},
                     {"temperature", 0},
                     {"logprobs", likeliest_tokens}};
  try {
    return read_completion(ask("completions", request.dump()));
  } catch (const json::exception& error) {
    throw std::runtime_error(fmt::format("{} gave no completion with logprobs: {}", url_, error.what()));
  }
}

json Server::ask(const std::string& route, const std::string& body) {
  const std::string url = chat::api_url(url_, route);
  for (int tries = 1;; ++tries) {
    std::string answer;
    const bench::HttpEnding ending = transfer(url, body, answer);
    if (!ending.error.empty())
      throw std::runtime_error(fmt::format("no answer from {}: {}", url, ending.error));
    if (ending.status == 200) return json::parse(answer);
    const std::string refusal = fmt::format("{} answered {}: {}", url, ending.status, excerpt(answer));
    if ((ending.status != 429 && ending.status != 503) || tries == most_tries)
      throw std::runtime_error(refusal);
    fmt::print(stderr, "{}; trying again\n", refusal);
    std::this_thread::sleep_for(
        std::chrono::duration<double>(std::min(ending.retry_after.value_or(1), longest_pause_seconds)));
  }
}

bench::HttpEnding Server::transfer(const std::string& url, const std::string& body, std::string& answer) {
  std::optional<bench::HttpEnding> ending;
  pool_.start(
      0, {.url = url,
          .body = body,
          .timeout_seconds = body.empty() ? listing_seconds : answer_seconds,
          .on_bytes = [&](int,
                          std::string_view bytes) { return answer.append(bytes).size() < most_answer_bytes; },
          .on_end = [&](const bench::HttpEnding& end) { ending = end; }});
  while (!ending) pool_.wait(1);
  return *ending;
}

}  // namespace baton::verify
