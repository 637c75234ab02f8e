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

KeyRing::Match match_header(const RequestHead& head, KeyRing& keys) {
  KeyRing::Match match = keys.match(bearer_token(head.authorization));
  return match.tenant || head.api_key.empty() ? match : keys.match(head.api_key);
}

KeyRing::Match require_key(Access access, const RequestHead& head, KeyRing& keys) {
  KeyRing::Match match = match_header(head, keys);
  if (access == Access::admin && !match.is_admin && keys.needs_admin_key())
    throw ApiError(401, "invalid_api_key", "This route needs the admin key, as 'Authorization: Bearer KEY'.");
  if (access == Access::open || match.tenant) return match;
  throw ApiError(401, "invalid_api_key",
                 "This route needs the API key, as 'Authorization: Bearer KEY' or 'x-api-key: KEY'.");
}

}  // namespace baton::http
