#include "actors/front/gateway/api/recall.hpp"

#include <fmt/core.h>

#include "actors/front/gateway/api/request.hpp"

namespace baton::http {

void Recall::start(const std::function<bool()>& go_on, const Done& done) {
  if (const std::size_t most = services_.settings.limits.body_bytes; body_bytes_ + bytes_ > most) {
    return done(ApiError(
        400, "context_length_exceeded",
        fmt::format(
            "With the stored items that it refers to, the request has over {} bytes, which is max_body_size.",
            most),
        "input"));
  }
  if (wanted_.empty()) return done(std::nullopt);

  const bool is_previous = !wanted_.previous_response.empty();
  std::string id = std::exchange(wanted_.previous_response, {});
  std::string field = "previous_response_id";
  if (!is_previous) {
    std::tie(id, field) = *wanted_.with_items.begin();
    wanted_.with_items.erase(id);
  }
  const StoredPart part = is_previous ? StoredPart::conversation : StoredPart::output;
  services_.responses.look_up({services_.tenant.name, id, part, services_.budget, reserve_, copies_of_text},
                              [=, this](StoredTextPtr text, const std::optional<ApiError>& error) {
                                if (!go_on()) return;
                                if (!text) return done(error.value_or(response_not_found(id, field)));
                                bytes_ += text->bytes();
                                (is_previous ? conversation_ : outputs_.emplace_back()) = std::move(text);
                                start(go_on, done);
                              });
}

}  // namespace baton::http
