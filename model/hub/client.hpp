// The Hugging Face hub's HTTP client: it asks about one model's files, and fetches their bytes.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "model/hub/settings.hpp"

namespace baton::model {

// A failure that may not happen again on a retry.
class TransientHubError : public std::runtime_error {
 public:
  explicit TransientHubError(const std::string& problem, std::optional<std::chrono::seconds> wait = {})
      : std::runtime_error(problem), retry_after(wait) {}

  std::optional<std::chrono::seconds> retry_after;  // If the server named a time.
};

// Whether `text` is safe as one part of a path or URL: letters, digits, '-', '_' and inner single dots.
bool is_plain_name(std::string_view text);

// NAME or OWNER/NAME.
bool is_hub_name(std::string_view name);

// A whole commit hash. Any other revision is a branch, a tag or a short hash, which the hub resolves.
bool is_commit_hash(std::string_view revision);

// `commit` and `etag` pass is_plain_name().
struct RemoteFile {
  std::string name;
  std::string commit;
  std::string etag;  // Names the content. For a large file it is the SHA-256.
  std::optional<std::uint64_t> size;
};

class HubClient {
 public:
  // Takes bytes, and the place in the file where they start.
  using Sink = std::function<void(std::uint64_t offset, std::string_view bytes)>;

  HubClient(HubSettings settings, std::string model);

  // The commit that a revision stands for now. Nothing if that commit lacks the file `name`.
  std::optional<std::string> resolve(const std::string& revision, const std::string& name);

  // Nothing if the commit has no such file.
  std::optional<RemoteFile> describe(const std::string& commit, const std::string& name);

  // Asks for the bytes from `offset` on. A server that cannot skip gives them from 0.
  void fetch(const RemoteFile& file, std::uint64_t offset, const Sink& sink);

 private:
  struct Response;

  Response head(const std::string& revision, const std::string& name);
  std::string plain_name(std::string_view text, const std::string& file) const;
  void prepare(const std::string& revision, const std::string& name, Response& response);
  void perform(Response& response);
  [[noreturn]] void refuse(const Response& response, const std::string& name) const;

  HubSettings settings_;
  std::string model_;
  std::unique_ptr<void, void (*)(void*)> curl_;  // Kept, so that requests share a connection.
};

}  // namespace baton::model
