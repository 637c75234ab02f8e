// Finds the commands of systemd units, and the environment of each.
#pragma once

#include "actors/cli/import/variables.hpp"

namespace baton::sglang {

struct Service {
  Words words;
  Place place;
  Variables environment;
  Word folder;  // Its WorkingDirectory=.
  std::size_t expanded_bytes = 0;
};

struct Units {
  std::vector<Service> services;
  std::vector<std::pair<Place, std::string>> variable_files;
  Variables environment;    // Includes what a drop-in sets, if the drop-in came without its unit.
  std::string other_lines;  // The text, with the units' lines left empty.
};

// `text` may hold any number of units and their drop-ins, as `systemctl cat` prints them, or only some of
// their lines. `given` stands for their EnvironmentFile=.
Units read_units(std::string_view text, const Place& start, const Variables& given);

}  // namespace baton::sglang
