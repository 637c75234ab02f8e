// Checks from a survey that every actor answers, and that nothing is held for a request without a room.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "messages/console.pb.h"

namespace baton::actors {

struct Audit {
  int live_requests = 0;  // That any actor still knows of.
  int leased_pages = 0;
  int total_pages = 0;
  int staging_buffers = 0;
  int cache_copies = 0;
  std::vector<std::string> problems;
  // Actors answer at slightly different moments, so one of these is a leak only if a later survey has it too.
  std::set<std::string> strays;
};

Audit audit(const msg::Survey& survey);

}  // namespace baton::actors
