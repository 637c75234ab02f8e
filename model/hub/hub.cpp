#include "model/hub/hub.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <iostream>

#include "model/hub/cache.hpp"
#include "model/hub/client.hpp"
#include "model/hub/retry.hpp"
#include "model/hub/settings.hpp"

namespace baton::model {
namespace {

namespace fs = std::filesystem;

constexpr std::array required_files{"config.json", "tokenizer.json"};
constexpr std::array optional_files{"generation_config.json", "hf_quant_config.json",
                                    "tokenizer_config.json",  "special_tokens_map.json",
                                    "chat_template.jinja",    "additional_chat_templates/tool_use.jinja"};
constexpr const char* single_weights = "model.safetensors";

// It becomes a path under refs, as in refs/pr/1. These are git's rules for a ref, less the rare ones.
bool is_revision(std::string_view revision) {
  const auto is_odd = [](unsigned char letter) { return letter <= ' ' || letter == '\\' || letter == 0x7f; };
  const std::string path = fmt::format("/{}/", revision);
  return std::ranges::none_of(revision, is_odd) && path.find("/.") == std::string::npos &&
         path.find("//") == std::string::npos;
}

class Fetcher {
 public:
  Fetcher(const HubSettings& settings, std::string model, std::string revision, HubFiles files)
      : settings_(settings),
        model_(std::move(model)),
        revision_(std::move(revision)),
        files_(files),
        cache_(settings.cache, model_) {}

  fs::path fetch() {
    const std::optional<std::string> cached = cache_.commit_of(revision_);
    const std::optional<std::string> missing = cached ? first_missing(*cached) : required_files[0];
    if (!missing && (settings_.offline || knows_optional_files(*cached))) return cache_.snapshot(*cached);
    if (settings_.offline) {
      throw std::runtime_error(
          fmt::format("model {} is not a folder, for revision {} the cache {} lacks its {}, and "
                      "HF_HUB_OFFLINE forbids a download",
                      model_, revision_, settings_.cache.string(), *missing));
    }
    if (missing) return download(cached);
    try {
      // The cached files are enough to serve the model, so a failed request to the hub is not retried.
      HubClient client(settings_, model_);
      for (const char* name : optional_files) download_file(client, *cached, name, false);
    } catch (const std::runtime_error& error) {
      std::cerr << fmt::format("Using {} as cached, which may lack optional files: {}\n", model_,
                               error.what());
    }
    return cache_.snapshot(*cached);
  }

 private:
  using Obtain = std::function<bool(const std::string& name)>;

  // Calls `obtain` on each file that the model cannot do without, and returns the first that it fails on.
  std::optional<std::string> obtain_required(const std::string& commit, const Obtain& obtain) const {
    for (const char* name : required_files) {
      if (!obtain(name)) return name;
    }
    if (files_ == HubFiles::metadata || obtain(single_weights)) return std::nullopt;
    if (!obtain(weights_index)) return single_weights;
    for (const std::string& shard : cache_.shards(commit)) {
      if (!obtain(shard)) return shard;
    }
    return std::nullopt;
  }

  std::optional<std::string> first_missing(const std::string& commit) const {
    return obtain_required(commit, [&](const std::string& name) { return cache_.has(commit, name); });
  }

  bool knows_optional_files(const std::string& commit) const {
    return std::all_of(optional_files.begin(), optional_files.end(), [&](const char* name) {
      return cache_.has(commit, name) || cache_.is_known_absent(commit, name);
    });
  }

  // Every file comes from one commit, even if the branch moves meanwhile.
  fs::path download(const std::optional<std::string>& cached) {
    HubClient client(settings_, model_);
    // A ref whose weights are cached is moved only when those of the new commit are cached too.
    const bool keeps_ref = files_ == HubFiles::metadata && cached && has_weights(*cached);
    if (keeps_ref && !download_commit(client, *cached)) return cache_.snapshot(*cached);

    const auto commit = with_retries([&] { return client.resolve(revision_, required_files[0]); });
    if (!commit) throw lacks(required_files[0]);
    if (const auto missing = download_commit(client, *commit)) throw lacks(*missing);
    if (!keeps_ref) cache_.set_commit_of(revision_, *commit);
    return cache_.snapshot(*commit);
  }

  // Returns the first required file that the commit lacks.
  std::optional<std::string> download_commit(HubClient& client, const std::string& commit) {
    const Obtain obtain = [&](const std::string& name) { return download_file(client, commit, name, true); };
    for (const char* name : optional_files) obtain(name);
    return obtain_required(commit, obtain);
  }

  bool has_weights(const std::string& commit) const {
    return cache_.has(commit, single_weights) || cache_.has(commit, weights_index);
  }

  bool download_file(HubClient& client, const std::string& commit, const std::string& name, bool retries) {
    if (cache_.has(commit, name)) return true;
    const auto describe = [&] { return client.describe(commit, name); };
    const std::optional<RemoteFile> file = retries ? with_retries(describe) : describe();
    if (!file) {
      cache_.mark_absent(commit, name);
      return false;
    }
    if (!is_announced_)
      std::cerr << fmt::format("Downloading {} into {}\n", model_, settings_.cache.string());
    is_announced_ = true;
    cache_.add(client, *file);
    return true;
  }

  std::runtime_error lacks(const std::string& name) const {
    return std::runtime_error(fmt::format("{} on the hub has no {}, which baton needs", model_, name));
  }

  HubSettings settings_;
  std::string model_;
  std::string revision_;
  HubFiles files_;
  ModelCache cache_;
  bool is_announced_ = false;
};

}  // namespace

fs::path fetch_model(const std::string& name, const std::string& revision, HubFiles files) {
  if (!is_hub_name(name)) throw std::runtime_error(fmt::format("the model folder {} does not exist", name));
  if (!is_revision(revision))
    throw std::runtime_error("model.revision must be a branch, a tag or a commit hash");
  try {
    return Fetcher(HubSettings::from_environment(), name, revision, files).fetch();
  } catch (const fs::filesystem_error& error) {
    throw std::runtime_error(fmt::format("cannot keep {} in the cache (HF_HOME moves it): {}: {}", name,
                                         error.path1().string(), error.code().message()));
  }
}

}  // namespace baton::model
