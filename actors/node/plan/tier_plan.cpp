#include "actors/node/plan/tier_plan.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <future>
#include <set>
#include <sstream>
#include <thread>

#include "actors/hicache/page_hasher.hpp"
#include "actors/hicache/page_store.hpp"
#include "actors/hicache/private_folder.hpp"
#include "actors/node/plan/node_info.hpp"
#include "actors/node/plan/plan_text.hpp"
#include "actors/runtime/without_signals.hpp"
#include "model/spec/small_files.hpp"
#include "model/weights/weights.hpp"

namespace baton::cli {
namespace {

// Slots are numbered with an int.
constexpr std::int64_t most_host_pages = 1 << 30;

std::int64_t pages_in(const config::Config& config, const std::string& key, std::int64_t bytes,
                      std::int64_t page_bytes, PlanErrors& errors) {
  if (bytes > 0 && bytes < page_bytes) {
    errors.add(fmt::format("{}: {} is less than one page, which takes {} bytes",
                           config.where("hicache." + key), key, page_bytes));
  }
  return bytes / page_bytes;
}

// The weights are hashed in a fixed number of parts, so that the digest is the same on any host.
std::string digest_of(std::span<const std::byte> weights) {
  constexpr std::size_t parts = 16;
  std::vector<std::future<std::string>> digests;
  for (std::size_t part = 0; part < parts; ++part) {
    const std::size_t first = weights.size() * part / parts;
    const std::size_t end = weights.size() * (part + 1) / parts;
    const std::string_view bytes(reinterpret_cast<const char*>(&weights[first]), end - first);
    digests.push_back(std::async(std::launch::async, actors::sha256, bytes));
  }
  std::string all;
  for (auto& digest : digests) all += digest.get();
  return all;
}

// What decides a page's bytes. On a single host, that includes the packed weights and the devices' numerics.
// With several nodes it is the facts that all nodes share, and the gateway adds the devices' numerics later.
std::string describe_model(const config::Config& config, const msg::Launch& launch, int weights) {
  if (!config.nodes.empty()) {
    std::string facts;
    for (const msg::Fact& fact : launch.card().facts()) facts += fact.value() + "\n";
    return facts + std::to_string(launch.tiers().page_bytes());
  }
  std::set<std::string> numerics_ids;
  for (const msg::GroupShape& group : launch.groups()) numerics_ids.insert(group.numerics_id());
  std::ostringstream facts;
  facts << digest_of(model::Weights(weights).tensor_bytes())
        << fmt::format("{} {} {} {}\n", config.model.kv_dtype, config.model.index_dtype,
                       launch.tiers().page_bytes(), fmt::join(numerics_ids, " "))
        << model::read_small_file(std::filesystem::path(launch.model_folder()) / "config.json")
        << overrides_fact(config);
  return facts.str();
}

std::optional<std::string> secret_of(const config::Config& config) {
  const std::filesystem::path& storage_dir = config.hicache.storage_dir;
  std::packaged_task read([storage_dir] { return actors::storage_secret(storage_dir); });
  std::future<std::string> secret = read.get_future();
  without_signals([&] { std::thread(std::move(read)).detach(); });
  try {
    if (secret.wait_for(std::chrono::seconds(5)) == std::future_status::ready) return secret.get();
    throw std::runtime_error(storage_dir.string() + " does not answer");
  } catch (const actors::NotPrivateError& error) {
    refuse(config, "hicache.storage_dir", fmt::format("storage_dir is not private: {}", error.what()));
  } catch (const std::runtime_error& error) {
    spdlog::warn("no stored page will outlive this run: {}", error.what());
    return std::nullopt;
  }
}

}  // namespace

msg::TierShape plan_tiers(const config::Config& config, const model::CacheLayout& layout,
                          PlanErrors& errors) {
  const auto page_bytes = static_cast<std::int64_t>(model::page_bytes(layout, {}));
  const auto file_bytes = page_bytes + static_cast<std::int64_t>(actors::PageStore::header_bytes);
  msg::TierShape tiers;
  tiers.set_page_bytes(page_bytes);
  tiers.set_page_tokens(layout.page_tokens);
  tiers.set_state_pages(layout.state_pages);
  if (config.groups.empty()) return tiers;
  tiers.set_host_pages(static_cast<int>(std::min(
      pages_in(config, "host_size", config.hicache.host_size, page_bytes, errors), most_host_pages)));
  tiers.set_storage_pages(pages_in(config, "storage_size", config.hicache.storage_size, file_bytes, errors));
  if (tiers.host_pages() > 0 && tiers.host_pages() <= layout.state_pages) {
    spdlog::warn("{}: host_size holds {} pages, and no prefix of this model can hit there with fewer than {}",
                 config.where("hicache.host_size"), tiers.host_pages(), layout.state_pages + 1);
  }
  return tiers;
}

// A worker computes no keys, but it derives the same folder name from the same facts. All runs with a random
// secret share one folder, so that each run's quota removes what earlier runs left behind.
void add_cache_secret(const config::Config& config, int weights, const std::string& shared_secret,
                      msg::Launch& launch) {
  constexpr std::size_t name_bytes = 8;
  std::string secret = actors::random_secret();
  if (!config.hicache.storage_dir.empty()) {
    std::string folder = "temporary";
    if (const auto stored = secret_of(config)) {
      secret = actors::sha256(*stored + describe_model(config, launch, weights));
      const std::string digest = actors::sha256("folder" + secret);
      folder =
          fmt::format("{:02x}", fmt::join(std::vector<unsigned char>(&digest[0], &digest[name_bytes]), ""));
    }
    launch.mutable_tiers()->set_storage_folder(folder);
    spdlog::info("pages are stored in {}", (config.hicache.storage_dir / "v1/pages" / folder).string());
  }
  if (!shared_secret.empty())
    secret = actors::sha256("pages" + shared_secret + describe_model(config, launch, weights));
  if (config.cluster.prefix_cache && config.runs_gateway(config.node)) launch.set_page_secret(secret);
}

}  // namespace baton::cli
