// Checks a request's API key against the access that its route needs.
#pragma once

#include <cstdint>

#include "actors/front/gateway/http/exchange.hpp"
#include "actors/front/gateway/http/key_ring.hpp"

namespace baton::http {

enum class Access : std::uint8_t { open, client, admin };

// A key comes as a bearer token or as x-api-key. A client that sends both may have a placeholder in either.
KeyRing::Match match_header(const RequestHead& head, KeyRing& keys);

// Throws a 401 unless the request has a key that grants `access`. An admin key grants every
// access.
KeyRing::Match require_key(Access access, const RequestHead& head, KeyRing& keys);

}  // namespace baton::http
