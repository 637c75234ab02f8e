// Checks a request's API key against the access that its route needs.
#pragma once

#include <cstdint>
#include <string_view>

#include "actors/front/gateway/http/key_ring.hpp"

namespace baton::http {

enum class Access : std::uint8_t { open, client, admin };

KeyRing::Match match_header(std::string_view authorization, KeyRing& keys);

// Throws a 401 unless the Authorization header has a key that grants `access`. An admin key grants every
// access.
KeyRing::Match require_key(Access access, std::string_view authorization, KeyRing& keys);

}  // namespace baton::http
