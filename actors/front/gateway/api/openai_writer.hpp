// The base of the writers for OpenAI's two APIs. It writes what they have in common: the envelope, the finish
// reason and the usage.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "actors/front/gateway/api/writer.hpp"

namespace baton::http {

class OpenAiWriter : public Writer {
 public:
  void add(std::size_t index, const Piece& piece) final;
  void close(std::size_t index) final;
  std::size_t kept_bytes(std::size_t index) const final {
    return choices_[index].token_ids.size() + unsent_bytes(index);
  }
  void write_event(std::string& out, std::size_t index) final;
  void write_last_events(std::string& out) const final;
  void write_document(std::string& out) final;

 protected:
  OpenAiWriter(const Subject& subject, std::string_view object_name);

  virtual void add_text(std::size_t index, const Piece& piece) = 0;
  virtual void add_logprobs(std::size_t index, const Piece& piece) = 0;
  virtual bool has_text(std::size_t index) const = 0;
  virtual std::size_t unsent_bytes(std::size_t index) const = 0;
  // Writes the JSON members that hold the choice's unsent text and logprobs, and then clears both.
  virtual void write_members(std::string& out, std::size_t index, bool with_logprobs) = 0;
  // Nullopt unless the model reasons.
  virtual std::optional<int> reasoning_tokens(std::size_t) const { return std::nullopt; }

  const Subject subject_;

 private:
  struct Choice {
    std::string token_ids;
    bool has_logprobs = false;
    bool is_closed = false;
  };

  void write_choice(std::string& out, std::size_t index);
  std::string_view finish_reason(std::size_t index) const;
  std::string usage(std::size_t first, std::size_t end) const;
  std::string cache_details(std::size_t index) const;

  std::string envelope_;  // The members before "choices".
  std::vector<Choice> choices_;
};

}  // namespace baton::http
