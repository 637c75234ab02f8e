#include "actors/node/plan/plan_text.hpp"

#include <fmt/format.h>

namespace baton::cli {
namespace {

std::string device_of(const GroupPlan& group) {
  if (group.is_dummy) return "dummy, which computes nothing";
  if (!group.gpus.empty()) return fmt::format("GPU {}", fmt::join(group.gpus, ", "));
  return fmt::format("CPU, {} thread{} a rank", group.threads, group.threads == 1 ? "" : "s");
}

std::string describe_gpus(const Plan& plan, const Host& host) {
  std::string lines = host.why_no_gpu.empty() ? "" : fmt::format("GPUs     none: {}\n", host.why_no_gpu);
  for (int index = 0; index < std::ssize(host.gpus); ++index) {
    const kernels::Gpu& gpu = host.gpus[index];
    lines += fmt::format("GPU {:<4} {} of {}, {}\n", index, format_bytes(plan.memory_on(index).total()),
                         format_bytes(static_cast<double>(gpu.memory_bytes)), gpu.name);
  }
  return lines;
}

std::string describe_cache(const msg::TierShape& tiers) {
  std::string line = fmt::format("KV       {} bytes a token, in pages of {}",
                                 tiers.page_bytes() / tiers.page_tokens(), tiers.page_tokens());
  if (tiers.state_pages() == 0) return line + "\n";
  return line + fmt::format("; a running request's state, or a state checkpoint, takes {} pages ({})\n",
                            tiers.state_pages(),
                            format_bytes(static_cast<double>(tiers.page_bytes()) * tiers.state_pages()));
}

std::string describe_tiers(const Plan& plan) {
  const auto line = [&](const char* name, std::int64_t pages, const char* note) {
    if (pages == 0) return std::string();
    const double bytes = static_cast<double>(pages) * static_cast<double>(plan.tiers.page_bytes());
    return fmt::format("{:<8} {} ({:.4g} GB), {} tokens, {}\n", name, format_bytes(bytes), bytes / 1e9,
                       pages * plan.tiers.page_tokens(), note);
  };
  return line("host", plan.tiers.host_pages(), "a cache shared by all groups") +
         line("storage", plan.tiers.storage_pages(), "a cache on disk");
}

}  // namespace

std::string describe(const Plan& plan, const Host& host) {
  if (plan.groups.empty()) return "It runs the front alone, and holds no weights.\n";
  const auto row = [](const auto&... cells) {
    return fmt::format("{:<12} {:>3} {:>11} {:>11} {:>11}  {}\n", cells...);
  };
  std::string text = row("group", "tp", "KV tokens", "KV pool", "working", "device");
  for (const GroupPlan& group : plan.groups) {
    text += row(group.shape.name(), group.shape.tp(),
                (group.shape.pages() - spare_pages(group.shape)) * group.shape.page_tokens(),
                format_bytes(group.pool_bytes()), format_bytes(group.working_bytes()), device_of(group));
  }
  text += fmt::format("\ncontext  {} tokens\n", plan.context_length);
  text += fmt::format("weights  {}, shared by all ranks, from {} of tensors\n",
                      format_bytes(plan.weight_bytes - plan.draft_weight_bytes),
                      format_bytes(plan.checkpoint_bytes));
  if (plan.draft_weight_bytes > 0)
    text += fmt::format("drafts   {} for the draft model's weights\n", format_bytes(plan.draft_weight_bytes));
  if (plan.has_draft_head) text += "drafts   from the checkpoint's own head, which these sizes include\n";
  text += describe_cache(plan.tiers);
  text += describe_tiers(plan);
  const std::string memory = host.is_stated
                                 ? "the host's memory"
                                 : "this host's " + format_bytes(static_cast<double>(host.memory_bytes));
  text += fmt::format("total    at most {} of {}\n", format_bytes(plan.host_bytes()), memory);
  return text + describe_gpus(plan, host);
}

std::string describe_context_limit(const model::Spec& spec) {
  return fmt::format(
      "the context is limited to {} tokens: past that, {} in config.json changes attention in a way that "
      "baton lacks",
      spec.max_context, model::key_of(spec.context_limit));
}

std::string format_bytes(double bytes) {
  constexpr double mebibyte = 1 << 20;
  constexpr double gibibyte = 1 << 30;
  return bytes < gibibyte ? fmt::format("{:.1f} MiB", bytes / mebibyte)
                          : fmt::format("{:.1f} GiB", bytes / gibibyte);
}

std::string key_of(const config::Group& group, std::string_view name) {
  return fmt::format("group.{}.{}", group.name, name);
}

void refuse(const config::Config& config, const std::string& key, const std::string& problem) {
  throw config::ConfigError(fmt::format("{}: {}", config.where(key), problem));
}

}  // namespace baton::cli
