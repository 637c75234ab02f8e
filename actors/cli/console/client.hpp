// Joins a running cluster as one more process, to take surveys and to give the node orders.
#pragma once

#include <deque>
#include <filesystem>
#include <future>
#include <memory>
#include <string>

#include "actors/observe/monitor/surveyor.hpp"
#include "actors/runtime/runtime.hpp"

namespace baton::actors {

// Lives as long as the process, like every edge.
class ConsoleClient {
 public:
  ConsoleClient(const config::Config& config, const msg::Process& node,
                const std::filesystem::path& socket_folder);

  // Throws if the node does not answer. When this returns, the node has received every earlier order.
  msg::Survey survey(const std::string& inspect = {});

  // Throws if that node does not answer.
  msg::SegmentCopy fetch(const msg::Process& node, msg::FetchSegment fetch);

  Outbox& outbox() { return *outbox_; }

 private:
  // Takes the answer to one question.
  struct Tray {
    std::promise<msg::SegmentCopy> answer;

    void on(const msg::SegmentCopy& copy) { answer.set_value(copy); }
  };

  Ref<monitor::Surveyor::Inbox> self_;
  Runtime runtime_;
  std::unique_ptr<Outbox> outbox_;
  monitor::Surveyor surveyor_;
  std::deque<Tray> trays_;
};

}  // namespace baton::actors
