#include "actors/node/plan/speculation_plan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "actors/node/plan/plan_text.hpp"
#include "model/config/read_spec.hpp"
#include "model/speculation/draft_model.hpp"
#include "model/text/tokenizer/tokenizer.hpp"

namespace baton::cli {
namespace {

// A step with more tokens is bound by arithmetic, and then a draft costs as much as a row of its own.
constexpr int cpu_verified_tokens = 128;
constexpr int gpu_verified_tokens = 256;

// Runs `work`, and reports its error as a mistake in the key draft_model.
template <class Work>
auto about_draft_model(const config::Config& config, const Work& work) {
  try {
    return work();
  } catch (const std::runtime_error& error) {
    refuse(config, "speculation.draft_model", fmt::format("draft_model cannot be used: {}", error.what()));
  }
}

std::filesystem::path find_draft_model(const config::Speculation& settings, model::HubFiles files) {
  if (std::filesystem::exists(settings.draft_folder)) return settings.draft_folder;
  return model::fetch_model(settings.draft_model, settings.draft_revision, files);
}

// Models of one family often differ in a few special tokens, which only costs drafts.
void require_same_tokenizer(const model::Tokenizer& draft, const model::Tokenizer& target) {
  const auto common = static_cast<model::Token>(std::min(draft.size(), target.size()));
  int different = 0;
  for (model::Token token = 0; token < common; ++token)
    different += draft.bytes_of(token) != target.bytes_of(token) ? 1 : 0;
  if (different > common / 50) {
    throw std::runtime_error(fmt::format(
        "its tokenizer is not the model's: {} of their first {} tokens differ", different, common));
  }
}

}  // namespace

void plan_drafts(const config::Config& config, bool on_gpu, msg::GroupShape& shape) {
  if (!config.speculation.is_on() || shape.role() == msg::ROLE_PREFILL) return;
  const int wanted = config.speculation.max_draft_tokens;
  shape.set_max_draft_tokens(shape.state_pages() > 0 ? std::min(wanted, model::max_drafts_with_state)
                                                     : wanted);
  shape.set_max_verified_tokens(std::min(shape.max_sequences() * (1 + shape.max_draft_tokens()),
                                         on_gpu ? gpu_verified_tokens : cpu_verified_tokens));
}

void require_wanted_head(const config::Config& config, const model::Spec& spec,
                         const std::vector<std::string>& warnings) {
  if (config.speculation.method != "mtp" || spec.has_draft_head()) return;
  refuse(config, "speculation.method",
         fmt::format(
             R"(method is "mtp", but the checkpoint has no usable MTP or DSpark head; "auto" needs none{}{})",
             warnings.empty() ? "" : ": ", fmt::join(warnings, "; ")));
}

bool runs_draft_model(const config::Config& config, const msg::GroupShape& shape) {
  return config.speculation.uses_draft_model() && shape.max_draft_tokens() > 0;
}

RankMemory draft_model_memory(const model::Spec& draft, model::KvDtype kv_dtype, const GroupPlan& group,
                              model::Shard shard) {
  const bool on_gpu = !group.gpus.empty();
  const model::DraftModelShape shape(draft, kv_dtype, group.shape.max_sequences(), on_gpu);
  const model::RunnerBytes runner = model::runner_bytes(draft, shard, shape.limits);
  return {.weight_bytes = static_cast<double>(on_gpu ? runner.weights : 0),
          .working_bytes = static_cast<double>(runner.working +
                                               model::page_bytes(shape.layout, shard) * (shape.pages() + 1))};
}

// A draft changes no token, so on CPUs the draft model always has 8-bit weights, which halve the time of a
// pass.
std::optional<model::Spec> draft_spec_for(const config::Config& config, const Host& host) {
  if (!config.speculation.uses_draft_model() || config.groups.empty()) return std::nullopt;
  return about_draft_model(config, [&] {
    model::Spec spec = model::read_spec(find_draft_model(config.speculation, model::HubFiles::metadata));
    model::require_can_draft(spec);
    if (host.gpus.empty()) spec.quantization = model::Quantization::int8;
    return spec;
  });
}

void check_draft_tokenizer(const config::Config& config, const std::filesystem::path& model_folder) {
  if (!config.speculation.uses_draft_model()) return;
  const model::Tokenizer target(model_folder);
  about_draft_model(config, [&] {
    require_same_tokenizer(model::Tokenizer(find_draft_model(config.speculation, model::HubFiles::metadata)),
                           target);
  });
}

int pack_draft_model(const config::Config& config, const model::Spec& draft) {
  if (config.model.load_format == "dummy") return model::pack_dummy_weights(draft);
  return about_draft_model(config, [&] {
    return model::pack_weights(find_draft_model(config.speculation, model::HubFiles::all), draft);
  });
}

}  // namespace baton::cli
