// The environment variables that huggingface_hub reads, as far as baton honours them.
#pragma once

#include <filesystem>
#include <string>

namespace baton::model {

struct HubSettings {
  std::filesystem::path cache;
  std::string endpoint;  // Without a final slash.
  std::string token;     // Empty if there is none.
  bool offline = false;
  long timeout_seconds = 60;  // How long the hub may be silent. A whole request may take longer.

  static HubSettings from_environment();
};

}  // namespace baton::model
