// The archive is a node's edge to its folder of traces. It sends copies of segments to a console on another
// host.
#pragma once

#include <filesystem>
#include <memory>

#include "actors/front/gateway/http/worker_pool.hpp"
#include "actors/protocol/addresses.hpp"

namespace baton::trace {

class Archive {
 public:
  Archive(std::unique_ptr<actors::Outbox> outbox, std::filesystem::path folder)
      : outbox_(std::move(outbox)), folder_(std::move(folder)) {}

  void on(const msg::FetchSegment& fetch);

 private:
  msg::SegmentCopy answer(const msg::FetchSegment& fetch) const;

  std::unique_ptr<actors::Outbox> outbox_;
  std::filesystem::path folder_;
  http::WorkerPool reader_{1, 16};
};

}  // namespace baton::trace
