#include "model/hub/cache.hpp"

#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "model/hub/download.hpp"

namespace baton::model {
namespace {

namespace fs = std::filesystem;

std::string folder_name(std::string model) {
  const std::size_t slash = model.find('/');
  if (slash != std::string::npos) model.replace(slash, 1, "--");
  return "models--" + model;
}

// Null if the file is missing or malformed, or has no such member.
nlohmann::json read_member(const fs::path& file, const char* name) {
  nlohmann::json document = nlohmann::json::parse(std::ifstream(file), nullptr, /*allow_exceptions=*/false);
  return document.contains(name) ? std::move(document[name]) : nlohmann::json();
}

// Files are made under this name and then renamed, so that another process sees a whole file or none.
fs::path draft_of(const fs::path& path) {
  fs::create_directories(path.parent_path());
  fs::path draft = path.parent_path() / ("." + path.filename().string() + "." + std::to_string(getpid()));
  fs::remove(draft);
  return draft;
}

void write_file(const fs::path& path, const std::string& text) {
  const fs::path draft = draft_of(path);
  std::ofstream stream(draft);
  stream << text;
  stream.close();
  if (!stream) throw fs::filesystem_error("write", path, {errno, std::generic_category()});
  fs::rename(draft, path);
}

}  // namespace

ModelCache::ModelCache(const fs::path& cache, const std::string& model)
    : folder_(cache / folder_name(model)), locks_(cache / ".locks" / folder_name(model)) {}

std::optional<std::string> ModelCache::commit_of(const std::string& revision) const {
  if (is_commit_hash(revision)) return revision;
  std::string commit;
  std::ifstream(folder_ / "refs" / revision) >> commit;
  if (!is_plain_name(commit)) return std::nullopt;
  return commit;
}

void ModelCache::set_commit_of(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) != commit) write_file(folder_ / "refs" / revision, commit);
}

bool ModelCache::has(const std::string& commit, const std::string& name) const {
  return fs::exists(snapshot(commit) / name);
}

bool ModelCache::is_known_absent(const std::string& commit, const std::string& name) const {
  if (fs::exists(folder_ / ".no_exist" / commit / name)) return true;
  const nlohmann::json listing = read_member(folder_ / "trees" / (commit + ".json"), "files");
  return listing.is_object() && !listing.contains(name);
}

void ModelCache::mark_absent(const std::string& commit, const std::string& name) const {
  write_file(folder_ / ".no_exist" / commit / name, "");
}

void ModelCache::add(HubClient& client, const RemoteFile& file) const {
  download_blob(client, file, folder_ / "blobs" / file.etag, locks_ / (file.etag + ".lock"));
  const fs::path link = snapshot(file.commit) / file.name;
  const fs::path draft = draft_of(link);
  fs::create_symlink((folder_ / "blobs" / file.etag).lexically_relative(link.parent_path()), draft);
  fs::rename(draft, link);
}

std::vector<std::string> ModelCache::shards(const std::string& commit) const {
  const fs::path index = snapshot(commit) / weights_index;
  const nlohmann::json weight_map = read_member(index, "weight_map");
  if (!weight_map.is_object() || weight_map.empty()) {
    throw std::runtime_error(index.string() + " is not JSON with a weight_map");
  }
  std::set<std::string> names;
  for (const nlohmann::json& entry : weight_map) {
    const std::string name = entry.is_string() ? entry.get<std::string>() : "";
    if (!is_plain_name(name) || !name.ends_with(".safetensors")) {
      throw std::runtime_error(index.string() + " names a shard that is not a plain NAME.safetensors");
    }
    names.insert(name);
  }
  return {names.begin(), names.end()};
}

}  // namespace baton::model
