#include "actors/gateway/http/keys.hpp"

#include <openssl/crypto.h>
#include <strings.h>

#include "actors/gateway/http/api_error.hpp"

namespace baton::http {
namespace {

// The time that it takes says nothing of how much of the key was right.
bool bears(std::string_view authorization, std::string_view key) {
  constexpr std::string_view scheme = "bearer ";
  return !key.empty() && authorization.size() == scheme.size() + key.size() &&
         strncasecmp(authorization.data(), scheme.data(), scheme.size()) == 0 &&
         CRYPTO_memcmp(authorization.data() + scheme.size(), key.data(), key.size()) == 0;
}

}  // namespace

void require_key(Access access, std::string_view authorization, const Keys& keys) {
  if (access == Access::open || bears(authorization, keys.admin)) return;
  if (access == Access::admin && !keys.admin.empty()) {
    throw ApiError(401, "invalid_api_key", "This route needs the admin key, as 'Authorization: Bearer KEY'.");
  }
  if (keys.client.empty() || bears(authorization, keys.client)) return;
  throw ApiError(401, "invalid_api_key", "This route needs the API key, as 'Authorization: Bearer KEY'.");
}

}  // namespace baton::http
