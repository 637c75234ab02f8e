// The JSON of OpenAI's API, as a client writes and reads it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "actors/cli/bench/result.hpp"
#include "actors/cli/client/chat_client.hpp"

namespace baton::bench {

struct RequestSettings {
  std::string model;
  int max_tokens = 0;
  bool ignore_eos = false;
};

// Each body asks for a streamed response that ends with its usage.
std::string request_body(const RequestSettings& settings, const std::string& prompt);
std::string request_body(const RequestSettings& settings, const std::vector<int>& token_ids);
std::string request_body(const RequestSettings& settings, const std::vector<chat::Message>& messages);

// One event of a stream. Whatever it lacks is empty.
struct Chunk {
  std::string id;
  std::string text;
  bool has_token = false;  // Whether it has text or reasoning. Reasoning is not added to `text`.
  std::string finish_reason;
  std::optional<Usage> usage;
  std::string error;
};

Chunk read_chunk(std::string_view data);

// One short line, from the body of a response that is not a 200.
std::string read_error(std::string_view body);

struct ServedModel {
  std::string name;
  int context_length = 0;  // 0: the server does not say.
};

// Empty if the body is not a list of models.
std::vector<ServedModel> read_models(std::string_view body);

}  // namespace baton::bench
