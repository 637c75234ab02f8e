// One model's part of the Hugging Face cache, laid out as huggingface_hub does under models--OWNER--NAME:
//
//   refs/REVISION           the commit of a branch or a tag, such as main
//   blobs/ETAG              a file's content
//   snapshots/COMMIT/FILE   a link to its blob
//   .no_exist/COMMIT/FILE   marks a file that the commit does not have
//   trees/COMMIT.json       lists every file of the commit; only huggingface_hub writes it
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "model/hub/client.hpp"

namespace baton::model {

inline constexpr const char* weights_index = "model.safetensors.index.json";

class ModelCache {
 public:
  ModelCache(const std::filesystem::path& cache, const std::string& model);

  // A revision that is a commit hash is returned as it is, and has no file in refs.
  std::optional<std::string> commit_of(const std::string& revision) const;
  void set_commit_of(const std::string& revision, const std::string& commit) const;

  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  bool has(const std::string& commit, const std::string& name) const;

  bool is_known_absent(const std::string& commit, const std::string& name) const;
  void mark_absent(const std::string& commit, const std::string& name) const;

  // Downloads the content unless it is here already, and links it into its snapshot.
  void add(HubClient& client, const RemoteFile& file) const;

  // The files that the snapshot's model.safetensors.index.json names. Each passes is_plain_name().
  std::vector<std::string> shards(const std::string& commit) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace baton::model
