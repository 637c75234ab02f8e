#include "actors/front/gateway/store/stored_responses.hpp"

#include <fmt/core.h>

#include "actors/front/gateway/http/exchange.hpp"
#include "actors/front/gateway/translate/response_ids.hpp"
#include "messages/payload.pb.h"

namespace baton::http {
namespace {

// On its way in, a text is in a link's buffer, in a message, and in the text itself.
constexpr std::size_t copies_in_transit = 3;
constexpr std::size_t bytes_at_first_try = 16 << 10;

// Empty if there is no such response.
std::string answer_query(ResponseStore& store, const std::string& serialized) {
  msg::ResponseQuery query;
  if (!query.ParseFromString(serialized) || !msg::ResponseQuery::Part_IsValid(query.part())) return {};
  const StoredTextPtr text = store.find(query.tenant(), query.id(), static_cast<StoredPart>(query.part()),
                                        ResponseStore::Clock::now());
  if (!text) return {};
  msg::ResponsePart part;
  part.set_bytes(text->bytes());
  if (text->bytes() <= query.most_bytes()) part.set_text(text->text());
  return part.SerializeAsString();
}

}  // namespace

StoredResponses::StoredResponses(std::size_t limit_bytes, Cluster& cluster, Post post)
    : own_(std::make_shared<ResponseStore>(limit_bytes)), cluster_(cluster), post_(std::move(post)) {
  cluster.keep_responses_with(
      [store = own_](const std::string& query) { return answer_query(*store, query); });
}

// A resumed stream is stored where it ends, whichever gateway its id names. So the own store is asked in any
// case.
void StoredResponses::look_up(const Query& query, const Found& found) {
  StoredTextPtr text = own_->find(query.tenant, query.id, query.part, ResponseStore::Clock::now());
  const std::optional<std::uint32_t> keeper = keeper_of(query.id);
  if (!text && keeper && keeper != cluster_.gateway_tag()) return fetch(query, bytes_at_first_try, found);
  post_([found, text = std::move(text)] { found(text, std::nullopt); });
}

// A small request can ask for a large text. So the memory is leased first, and the keeper sends only the size
// of a text that needs more. That one is then asked for again.
void StoredResponses::fetch(const Query& query, std::size_t most_bytes, const Found& found) {
  const std::size_t reserved = query.reserve->bytes();
  const std::size_t bytes = reserved + std::max(copies_in_transit, query.copies + 1) * most_bytes;
  if (const Use use = use_for_body(most_bytes); !query.reserve->try_resize(bytes, use))
    return post_([found, error = out_of_memory(bytes, use, *query.budget)] { found(nullptr, error); });

  msg::ResponseQuery message;
  message.set_tenant(query.tenant);
  message.set_id(query.id);
  message.set_part(static_cast<msg::ResponseQuery::Part>(query.part));
  message.set_most_bytes(most_bytes);
  const auto on_answer = [this, query, most_bytes, found, reserved](const Fetched& fetched) {
    query.reserve->resize(reserved);
    if (!fetched.error.empty())
      return found(nullptr, ApiError({.outcome = Outcome::unavailable, .reason = fetched.error}));
    msg::ResponsePart part;
    if (!part.ParseFromString(fetched.found) || !part.has_bytes()) return found(nullptr, std::nullopt);
    if (part.bytes() > most_bytes) return fetch(query, part.bytes(), found);
    query.reserve->resize(reserved + query.copies * part.bytes());
    found(std::make_shared<const StoredText>(nullptr, std::move(*part.mutable_text()), query.budget),
          std::nullopt);
  };
  cluster_.fetch_response(keeper_of(query.id).value(), message.SerializeAsString(),
                          [post = post_, on_answer](Fetched fetched) {
                            post([on_answer, fetched = std::move(fetched)] { on_answer(fetched); });
                          });
}

ApiError response_not_found(std::string_view id, const std::string& field) {
  const bool is_previous = field == "previous_response_id";
  return {is_previous ? 400 : 404, is_previous ? "previous_response_not_found" : "not_found",
          fmt::format(
              "{} with id '{}' not found. It was not stored, was dropped to make space, has expired, or was "
              "lost with its gateway.{}",
              is_previous ? "Previous response" : "Response", excerpt(id),
              field.empty() ? "" : " Send the whole conversation in 'input'."),
          field};
}

}  // namespace baton::http
