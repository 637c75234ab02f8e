#include "actors/cli/config_source.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <utility>

#include "actors/cli/default_groups.hpp"
#include "model/hub/client.hpp"
#include "model/text/utf8.hpp"

namespace baton::cli {
namespace {

namespace fs = std::filesystem;

// The advice in other modules' errors that is for the owner of a config file, and what to say in its place.
constexpr std::pair<std::string_view, std::string_view> advice_for_flags[] = {
    {"there is no such folder", "there is no such config file or folder"},
    {"is not a folder", "is not a config file or a folder"},
    {"set another under [server]", "set another with --port"},
    {"set another state_dir under [cluster]", "set another --state-dir"},
    {"check model.revision", "check --revision"},
    {"; it takes no quotes", ""},
    {R"(; did you mean "cpu"?)", ""},  // It was "gpu".
};

constexpr std::string_view notice_start = "\n# `baton up MODEL` wrote this file";

// It goes last, so that the file's lines have the numbers of the text's.
std::string with_notice(std::string_view text) {
  return fmt::format("{}{}. Once it is edited, serve it as a config. Checksum: {:016x}\n", text, notice_start,
                     XXH3_64bits(text.data(), text.size()));
}

// The model that the argument names, or nothing for a config.
std::string model_path_of(const std::string& argument) {
  std::error_code unreadable;
  const fs::file_status status = fs::status(argument, unreadable);
  if (fs::is_directory(status)) return fs::canonical(argument);
  if (argument.ends_with(".gguf") || argument.ends_with(".safetensors") ||
      fs::path(argument).filename() == "config.json") {
    throw std::runtime_error(fmt::format(
        "{} is one file of a model; name a folder that holds a config.json and .safetensors files",
        argument));
  }
  if (status.type() != fs::file_type::not_found || argument.ends_with(".toml")) return "";
  if (model::is_hub_name(argument)) return argument;
  throw std::runtime_error(fmt::format(
      "{}: there is no such config file or folder, and a hub name looks like OWNER/NAME", argument));
}

fs::path user_state_folder() {
  if (const char* state = std::getenv("XDG_STATE_HOME"); state != nullptr && *state == '/') return state;
  const char* home = std::getenv("HOME");
  if (home == nullptr || *home == '\0')
    throw std::runtime_error(
        "HOME is not set, so there is no folder for the cluster's state; set XDG_STATE_HOME");
  return fs::absolute(home) / ".local/state";
}

// A hub name has no "--" of its own. Two folders may have one name, so a folder's has the hash of its path.
std::string state_name_of(std::string model_path) {
  if (model_path.starts_with('/')) {
    return fmt::format("{}-{:016x}", fs::path(model_path).filename().string(),
                       XXH3_64bits(model_path.data(), model_path.size()));
  }
  if (const std::size_t slash = model_path.find('/'); slash != std::string::npos)
    model_path.replace(slash, 1, "--");
  return model_path;
}

// TOML reads the strings of JSON.
std::string toml_string(const std::string& text) {
  if (model::valid_utf8(text) != text)
    throw std::runtime_error(fmt::format("{} is not UTF-8, as a config must be", model::valid_utf8(text)));
  return nlohmann::json(text).dump();
}

// A number that is none is written as text, and the config's reader then says what the key takes.
std::string toml_value(const ModelFlag& flag, const std::string& value) {
  if (flag.kind == ModelFlag::path) return toml_string(fs::absolute(value));
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
  const bool is_number = flag.kind == ModelFlag::number && error == std::errc() && *end == '\0';
  return is_number ? std::to_string(number) : toml_string(value);
}

}  // namespace

ConfigSource::ConfigSource(std::string argument, ModelFlags flags)
    : argument_(std::move(argument)),
      flags_(std::move(flags)),
      model_path_(model_path_of(argument_)),
      file_(argument_) {
  for (const ModelFlag& flag : model_flags) {
    const auto given = flags_.find(flag.name);
    if (given == flags_.end()) continue;
    if (!is_model()) {
      throw std::runtime_error(fmt::format("{} is for a MODEL, but {} is a config file; set {}.{} there",
                                           flag.name, argument_, flag.table, flag.key));
    }
    if (given->second.empty()) throw std::runtime_error(fmt::format("{} is empty", flag.name));
  }
  if (!is_model()) return;
  if (flags_.contains("--revision") && model_path_.starts_with('/'))
    throw std::runtime_error(fmt::format("--revision is for a hub name, but {} is a folder", argument_));
  flags_.try_emplace("--name", argument_);
  if (!flags_.contains("--state-dir"))
    flags_["--state-dir"] = user_state_folder() / "baton/models" / state_name_of(model_path_);
  file_ = fs::absolute(flags_.at("--state-dir")) / "model-config.toml";
}

void ConfigSource::add_keys(std::string_view table, std::vector<Line>& lines) const {
  for (const ModelFlag& flag : model_flags) {
    const auto given = flags_.find(flag.name);
    if (flag.table != table || given == flags_.end()) continue;
    lines.push_back({fmt::format("{} = {}", flag.key, toml_value(flag, given->second)), flag.name});
  }
}

std::vector<ConfigSource::Line> ConfigSource::lines_before_groups() const {
  std::vector<Line> lines{{"[model]"}, {"path = " + toml_string(model_path_)}};
  add_keys("model", lines);
  for (const char* table : {"server", "cluster"}) {
    lines.insert(lines.end(), {{}, {fmt::format("[{}]", table)}});
    add_keys(table, lines);
  }
  return lines;
}

std::string ConfigSource::text(const std::optional<StatedGpus>& gpus) const {
  if (!is_model()) return config::read_config_text(file_);
  std::string head;
  for (const Line& line : lines_before_groups()) head += line.text + "\n";
  std::vector<Line> group_lines;
  add_keys("group", group_lines);
  std::string one_group = "\n[[group]]\nrole = \"mixed\"\n";
  for (const Line& line : group_lines) one_group += line.text + "\n";

  const config::Config asked = config::parse_config(head + one_group, file_);
  Host host = gpus ? stated_host(asked, gpus->bytes) : this_host(asked);
  if (gpus && !host.gpus.empty()) host.gpus.resize(gpus->count, kernels::Gpu(host.gpus.front()));
  if (const int tp = asked.groups.front().tp; gpus && tp > gpus->count)
    throw std::runtime_error(fmt::format("--tp is {}, but --gpu-count is {}", tp, gpus->count));
  return head + default_groups(head, asked, host);
}

// An edit may have added an API key, so to overwrite it could open the cluster.
void ConfigSource::save(std::string_view text) const {
  if (!is_model()) return;
  if (fs::exists(file_)) {
    const std::string saved = config::read_config_text(file_);
    if (saved != with_notice(std::string_view(saved).substr(0, saved.rfind(notice_start)))) {
      throw std::runtime_error(fmt::format(
          "the config {0} has been edited; serve it with `baton up {0}`, or remove it to start afresh",
          file_.string()));
    }
  }
  const fs::path partial = file_.string() + ".partial";
  if (!(std::ofstream(partial) << with_notice(text) << std::flush))
    throw std::system_error(errno, std::generic_category(), "cannot write " + partial.string());
  fs::rename(partial, file_);
}

std::string ConfigSource::in_terms_of_flags(std::string line) const {
  for (const auto& [advice, other] : advice_for_flags) {
    if (const std::size_t at = line.find(advice); at != std::string::npos)
      line.replace(at, advice.size(), other);
  }
  // It starts with "FILE: " or "FILE:LINE: ".
  const std::string file = file_.string() + ":";
  if (!line.starts_with(file)) return line;
  std::size_t number = 0;
  std::from_chars(line.data() + file.size(), line.data() + line.size(), number);
  line.erase(0, line.find(' ', file.size()) + 1);
  const std::vector<Line> lines = lines_before_groups();
  if (number == 0 || number > lines.size() || lines[number - 1].flag.empty()) return line;
  return fmt::format("{}: {}", lines[number - 1].flag, line);
}

int ConfigSource::run(const std::function<int()>& command) const {
  if (!is_model()) return command();
  try {
    return command();
  } catch (const std::runtime_error& error) {
    std::vector<std::string> lines;
    std::istringstream message(error.what());
    for (std::string line; std::getline(message, line);) lines.push_back(in_terms_of_flags(line));
    throw std::runtime_error(fmt::to_string(fmt::join(lines, "\n")));
  }
}

}  // namespace baton::cli
