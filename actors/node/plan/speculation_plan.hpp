// The part of the plan that [speculation] decides: how many drafts a group verifies, and the draft model.
#pragma once

#include <optional>

#include "actors/node/plan/plan.hpp"

namespace baton::cli {

// Sets the group's limits on drafts.
void plan_drafts(const config::Config& config, bool on_gpu, msg::GroupShape& shape);

// Throws config::ConfigError if the config insists on a draft head that the model lacks. `warnings` may say
// why.
void require_wanted_head(const config::Config& config, const model::Spec& spec,
                         const std::vector<std::string>& warnings);

// Whether the group runs the draft model.
bool runs_draft_model(const config::Config& config, const msg::GroupShape& shape);
// What the draft model adds to one rank's memory.
RankMemory draft_model_memory(const model::Spec& draft, model::KvDtype kv_dtype, const GroupPlan& group,
                              model::Shard shard);

// Nothing unless the config uses a draft model. Reads only its config.json. Throws config::ConfigError.
std::optional<model::Spec> draft_spec_for(const config::Config& config, const Host& host);
// Throws config::ConfigError unless the draft model has the model's tokenizer.
void check_draft_tokenizer(const config::Config& config, const std::filesystem::path& model_folder);
// Fetches the draft model, and packs its weights as model::pack_weights() does. Throws config::ConfigError.
int pack_draft_model(const config::Config& config, const model::Spec& draft);

}  // namespace baton::cli
