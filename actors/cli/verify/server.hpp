// Greedy completions from a server with OpenAI's API, one at a time. Errors name the server.
#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "actors/cli/client/http_pool.hpp"

namespace baton::verify {

struct Choice {
  std::string token;
  double logprob = 0;
  std::map<std::string, double> likeliest;
};

struct Completion {
  int prompt_tokens = 0;
  std::string text;
  std::vector<Choice> choices;
};

class Server {
 public:
  // Enough for a code of six digits after a few words.
  static constexpr int answer_tokens = 16;

  // Asks the server for its model. `key_variable` is the environment variable that holds the API key.
  Server(std::string url, const char* key_variable);

  // 0 if the server does not say.
  int context_length() const { return context_length_; }

  Completion complete(const std::string& prompt);

 private:
  nlohmann::json ask(const std::string& route, const std::string& body);
  bench::HttpEnding transfer(const std::string& url, const std::string& body, std::string& answer);

  std::string url_;
  bench::HttpPool pool_;
  std::string model_;
  int context_length_ = 0;
};

}  // namespace baton::verify
