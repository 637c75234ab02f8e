#include "actors/front/gateway/http/keys.hpp"

#include <strings.h>

#include "actors/front/gateway/http/api_error.hpp"

namespace baton::http {
namespace {

// Empty if the header has another scheme. An empty token matches nothing, since no key is empty.
std::string_view bearer_token(std::string_view authorization) {
  constexpr std::string_view scheme = "bearer ";
  const bool is_bearer = authorization.size() >= scheme.size() &&
                         strncasecmp(authorization.data(), scheme.data(), scheme.size()) == 0;
  return is_bearer ? authorization.substr(scheme.size()) : std::string_view();
}

}  // namespace

void require_key(Access access, std::string_view authorization, const KeyRing& keys) {
  if (access == Access::open) return;
  const auto [client, admin] = keys.match(bearer_token(authorization));
  if (admin == KeyRing::Match::right_key) return;
  if (access == Access::admin && admin == KeyRing::Match::wrong_key) {
    throw ApiError(401, "invalid_api_key", "This route needs the admin key, as 'Authorization: Bearer KEY'.");
  }
  if (client != KeyRing::Match::wrong_key) return;
  throw ApiError(401, "invalid_api_key", "This route needs the API key, as 'Authorization: Bearer KEY'.");
}

}  // namespace baton::http
