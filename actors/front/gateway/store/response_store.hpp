// The responses of /v1/responses that this gateway has given, for previous_response_id. They are only in
// memory, and each is found only by its own tenant.
#pragma once

#include <chrono>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>

#include "actors/front/gateway/http/tenant.hpp"
#include "actors/front/gateway/store/text_pool.hpp"

namespace baton::http {

// As msg::ResponseQuery::Part.
enum class StoredPart : std::uint8_t { conversation, output, document, nothing };

// Safe from any thread.
class ResponseStore {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr std::chrono::hours lifetime{24};  // From a response's last use.

  // Items are JSON list items, without the brackets, and with no line break.
  struct Response {
    std::string id;
    StoredTextPtr earlier_items;  // Null unless it has a previous response.
    std::string input_items;
    std::string output_items;
    std::string document_opening;  // The part that other responses are likely to have too.
    std::string document_rest;
  };

  explicit ResponseStore(std::size_t limit_bytes) : limit_bytes_(limit_bytes) {}

  bool is_on() const { return limit_bytes_ > 0; }
  // To make space, the tenant that holds the most for its weight loses the response that it used longest ago.
  // So no tenant pushes out another that holds less than its share. False if the new response itself went.
  bool put(const Tenant& tenant, Response response, Clock::time_point now);
  // Null if the tenant has no such response. Asking for StoredPart::nothing deletes the response.
  StoredTextPtr find(const std::string& tenant, const std::string& id, StoredPart part,
                     Clock::time_point now);
  void drop_expired(Clock::time_point now);
  std::size_t bytes() const;

 private:
  struct Entry {
    std::string id;
    Clock::time_point used_at;
    StoredTextPtr conversation;
    StoredTextPtr output;
    StoredTextPtr document;
    MemoryLease itself;
  };

  struct Account {
    double weight = 1;
    TextPool texts;
    std::list<Entry> entries;  // The least recently used first.
    std::unordered_map<std::string, std::list<Entry>::iterator> by_id;

    void erase(const std::string& id);
  };

  std::size_t held_bytes() const;
  void make_space();

  const std::size_t limit_bytes_;
  mutable std::mutex mutex_;
  std::map<std::string, Account> accounts_;  // By tenant.
};

}  // namespace baton::http
