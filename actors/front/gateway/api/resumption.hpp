// What makes a stream resumable: all that a gateway needs to produce the same stream again travels in the id
// of each event (msg::EventId), so gateways share nothing but a secret.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "actors/front/gateway/api/question.hpp"
#include "messages/payload.pb.h"

namespace baton::http {

// Each answer adds to the length of every id.
inline constexpr std::size_t max_resumable_answers = 32;

class Resumption {
 public:
  // `last_event_id` is empty for a new stream. Otherwise this throws ApiError, unless a gateway of this
  // cluster gave that id for this very body.
  Resumption(const std::string& secret, Api api, std::string_view body, const std::string& last_event_id);

  bool is_resumed() const { return is_resumed_; }
  // The id that the client came with, or for a new stream one that says that nothing was sent.
  const msg::EventId& start() const { return start_; }

  // For a new stream: picks its seed.
  void begin(const std::string& name, std::int64_t time, int utc_offset);
  // Ties the stream to the request as it was read. Throws ApiError if a resumed stream had other prompts.
  void bind(const CompletionRequest& request);
  // Throws ApiError if a resumed stream was computed with other numerics.
  void check_numerics(const std::string& numerics_ids) const;

  std::string encode(const msg::EventId& id) const;
  std::uint64_t digest_after(std::uint64_t digest, model::Token token) const;
  // The key under which leaders keep an answer's tokens.
  std::string keep_as(std::size_t answer) const;
  // The kept tokens with which the answer can begin. That is none unless they are those that the client has.
  std::vector<model::Token> usable(std::size_t answer, std::vector<model::Token> kept) const;

 private:
  std::string key_;
  msg::EventId start_;
  bool is_resumed_ = false;
};

std::uint32_t digest_of_numerics(const std::string& numerics_ids);
Ending divergence(const std::string& cause);

}  // namespace baton::http
