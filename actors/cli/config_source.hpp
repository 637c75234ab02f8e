// The config that a command's argument stands for: the text of a CONFIG file, or one that is made for a
// MODEL.
//
// A MODEL's config is saved in its state folder, so the console and a reload treat it as any other config.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "actors/cli/model_flags.hpp"

namespace baton::cli {

// The GPUs of another host, to plan for.
struct StatedGpus {
  int count = 1;
  std::uint64_t bytes = 0;
};

class ConfigSource {
 public:
  // A file, or a name that ends in .toml, is a CONFIG. A folder or a hub name is a MODEL. Throws if the
  // argument is neither, or if a CONFIG comes with flags.
  explicit ConfigSource(std::string argument, ModelFlags flags = {});

  bool is_model() const { return !model_path_.empty(); }
  // For a MODEL, it exists only after save().
  const std::filesystem::path& file() const { return file_; }

  // For a MODEL, this fetches its config.json, and chooses groups for this host or for the stated GPUs.
  std::string text(const std::optional<StatedGpus>& gpus = std::nullopt) const;
  void omit_state_dir() { flags_.erase("--state-dir"); }
  // Does nothing for a CONFIG, and throws if the file has been edited. Call it with the state folder locked,
  // or it could replace a running cluster's.
  void save(std::string_view text) const;

  // Runs a command. A MODEL's user has seen no file, so errors about its lines are made to name flags.
  int run(const std::function<int()>& command) const;

 private:
  struct Line {
    std::string text;
    std::string_view flag;
  };

  void add_keys(std::string_view table, std::vector<Line>& lines) const;
  std::vector<Line> lines_before_groups() const;
  std::string in_terms_of_flags(std::string line) const;

  std::string argument_;
  ModelFlags flags_;
  std::string model_path_;  // A hub name or an absolute folder. Empty for a CONFIG.
  std::filesystem::path file_;
};

}  // namespace baton::cli
