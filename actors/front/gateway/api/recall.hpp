// Looks up, one after another, the stored responses that a request to /v1/responses refers to.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "actors/front/gateway/api/services.hpp"
#include "actors/front/gateway/translate/responses.hpp"

namespace baton::http {

class Recall {
 public:
  using Done = std::function<void(const std::optional<ApiError>& error)>;

  // The services must outlive it. What is found may make the request as large as the largest body, and no
  // larger.
  Recall(const Services& services, References references, std::size_t body_bytes)
      : services_(services), wanted_(std::move(references)), body_bytes_(body_bytes) {}

  // On the I/O thread. `done` is called there, unless `go_on` has become false, and must keep this object
  // alive.
  void start(const std::function<bool()>& go_on, const Done& done);

  // These three are for when it is done.
  const StoredTextPtr& conversation() const { return conversation_; }
  const std::vector<StoredTextPtr>& outputs() const { return outputs_; }
  std::size_t bytes() const { return bytes_; }
  // For the worker that is about to lease the memory for reading what was found.
  void end_reserve() { reserve_->resize(0); }

 private:
  const Services& services_;
  References wanted_;  // Those that have not been asked for yet.
  std::size_t body_bytes_;
  StoredTextPtr conversation_;
  std::vector<StoredTextPtr> outputs_;
  std::size_t bytes_ = 0;
  std::shared_ptr<MemoryLease> reserve_ = std::make_shared<MemoryLease>(services_.budget);
};

}  // namespace baton::http
