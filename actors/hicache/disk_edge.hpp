// The HiCache manager's edge to the disk: one thread reads pages from storage into the host pool, and another
// writes pages out.
#pragma once

#include <memory>

#include "actors/hicache/host_pool.hpp"
#include "actors/hicache/page_store.hpp"
#include "actors/protocol/addresses.hpp"
#include "actors/runtime/task_queue.hpp"

namespace baton::actors {

// The threads never end, so the edge must live as long as the process.
class DiskEdge {
 public:
  DiskEdge(std::unique_ptr<Outbox> outbox, HostPool pool, PageStore store);

  void on(const msg::ReadPages& pages);
  void on(const msg::WritePages& pages);
  void on(const msg::RemovePages& pages);

 private:
  msg::PagesRead read(const msg::ReadPages& pages) const;
  msg::PagesWritten write(const msg::WritePages& pages);
  msg::PagesRemoved remove(const msg::RemovePages& pages);

  std::unique_ptr<Outbox> outbox_;
  HostPool pool_;
  PageStore store_;
  TaskQueue reads_;
  TaskQueue writes_;
};

}  // namespace baton::actors
