// Stands in for the HiCache manager's disk edge.
#pragma once

#include <memory>

#include "actors/protocol/addresses.hpp"
#include "actors/sim/hardware.hpp"
#include "actors/sim/thread.hpp"

namespace baton::sim {

class Disk {
 public:
  Disk(Hardware& hardware, Process& process);

  void on(const msg::ReadPages& pages);
  void on(const msg::WritePages& pages);
  void on(const msg::RemovePages& pages);

 private:
  void after_the_disk(Thread& thread, Action work);

  Hardware& hardware_;
  Clock& clock_;
  std::unique_ptr<Outbox> outbox_;
  Thread reader_;
  Thread writer_;
};

}  // namespace baton::sim
