// Brings one file's content into the cache: resumed where an earlier try stopped, checked, and then renamed.
#pragma once

#include <filesystem>

#include "model/hub/client.hpp"

namespace baton::model {

// Does nothing if `blob` exists. While it works it holds `lock`, as huggingface_hub does.
void download_blob(HubClient& client, const RemoteFile& file, const std::filesystem::path& blob,
                   const std::filesystem::path& lock);

}  // namespace baton::model
