// The stored responses of the whole cluster, as one gateway reaches them: in its own store, or else from the
// gateway that a response's id names.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "actors/front/gateway/http/api_error.hpp"
#include "actors/front/gateway/store/response_store.hpp"

namespace baton::http {

// Lives on the I/O thread, and outlives every request.
class StoredResponses {
 public:
  struct Query {
    std::string tenant;
    std::string id;
    StoredPart part = StoredPart::conversation;
    // A text from another gateway counts toward `budget`. Before it is sent, `reserve` grows by this many
    // times its size, for what the caller will do with it. So no text crosses the network only to be refused.
    std::shared_ptr<MemoryBudget> budget;
    std::shared_ptr<MemoryLease> reserve;
    std::size_t copies = 1;
  };
  // With no text and no error, there is no such response.
  using Found = std::function<void(StoredTextPtr text, const std::optional<ApiError>& error)>;

  // From now on, it also answers the other gateways.
  StoredResponses(std::size_t limit_bytes, Cluster& cluster, Post post);

  ResponseStore& own() { return *own_; }
  // `found` is called later, on the I/O thread.
  void look_up(const Query& query, const Found& found);

 private:
  void fetch(const Query& query, std::size_t most_bytes, const Found& found);

  std::shared_ptr<ResponseStore> own_;
  Cluster& cluster_;
  Post post_;
};

// A 404, or for `previous_response_id` the 400 that OpenAI's clients look for.
ApiError response_not_found(std::string_view id, const std::string& field);

}  // namespace baton::http
