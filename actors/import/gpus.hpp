// Works out which GPUs each server used.
#pragma once

#include "actors/import/groups.hpp"

namespace baton::sglang {

// Sets each group's `gpus`, unless the servers cannot have been on one host. Then baton deals them out.
void place_on_gpus(std::vector<Group>& groups, std::vector<std::string>& warnings);

}  // namespace baton::sglang
