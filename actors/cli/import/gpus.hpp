// Works out which GPUs each server used.
#pragma once

#include "actors/cli/import/groups.hpp"

namespace baton::sglang {

// Sets the `gpus` of one host's groups. If the commands do not give numbers that fit, baton deals them out.
void place_on_gpus(std::vector<Group>& groups, const Layout& layout, std::size_t host,
                   std::vector<std::string>& warnings);

}  // namespace baton::sglang
