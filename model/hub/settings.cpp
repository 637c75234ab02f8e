#include "model/hub/settings.hpp"

#include <strings.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace baton::model {
namespace {

namespace fs = std::filesystem;

std::string variable(const char* name, const std::string& fallback = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

fs::path path_variable(const char* name, const fs::path& fallback) {
  std::string path = variable(name, fallback);
  if (path.starts_with("~/")) path.replace(0, 1, variable("HOME", "."));
  return fs::absolute(path);
}

bool is_true(const std::string& value) {
  for (const char* word : {"1", "on", "yes", "true"}) {
    if (strcasecmp(value.c_str(), word) == 0) return true;
  }
  return false;
}

}  // namespace

HubSettings HubSettings::from_environment() {
  HubSettings settings;
  const fs::path home = path_variable("HF_HOME", path_variable("XDG_CACHE_HOME", "~/.cache") / "huggingface");
  settings.cache = path_variable("HF_HUB_CACHE", home / "hub");

  settings.endpoint = variable("HF_ENDPOINT", "https://huggingface.co");
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();

  // Reading one word keeps line ends out of the request's header.
  std::istringstream(variable("HF_TOKEN")) >> settings.token;
  if (settings.token.empty()) std::ifstream(path_variable("HF_TOKEN_PATH", home / "token")) >> settings.token;

  settings.offline = is_true(variable("HF_HUB_OFFLINE"));
  const long timeout = std::strtol(variable("HF_HUB_DOWNLOAD_TIMEOUT").c_str(), nullptr, 10);
  if (timeout > 0) settings.timeout_seconds = timeout;
  return settings;
}

}  // namespace baton::model
