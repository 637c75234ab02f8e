// Joins a running cluster as one more process, to ask its console actor for surveys.
#pragma once

#include <condition_variable>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>

#include "actors/runtime/runtime.hpp"
#include "messages/console.pb.h"

namespace baton::actors {

// Lives as long as the process, like every edge.
class ConsoleClient {
 public:
  ConsoleClient(const msg::Process& node, const std::filesystem::path& socket_folder);

  // Throws if the node does not answer.
  msg::Survey survey();

  void on(const msg::Survey& survey);

 private:
  Ref<Accepts<msg::Survey>> self_;
  Runtime runtime_;
  std::unique_ptr<Outbox> outbox_;
  std::mutex mutex_;
  std::condition_variable answered_;
  std::optional<msg::Survey> answer_;
};

}  // namespace baton::actors
