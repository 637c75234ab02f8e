// Checks from a survey that every actor answers, and that nothing is held for a request without a room.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "messages/console.pb.h"

namespace baton::actors {

struct Audit {
  int live_requests = 0;  // The requests that any actor still knows of.
  int leased_pages = 0;
  int total_pages = 0;
  int staging_buffers = 0;
  int cache_copies = 0;
  std::vector<std::string> problems;
  // Requests that an actor holds although they have no room. Actors answer at slightly different moments, so
  // a stray is a leak only if a later survey shows it too.
  std::set<std::string> strays;
};

Audit audit(const msg::Survey& survey);

}  // namespace baton::actors
