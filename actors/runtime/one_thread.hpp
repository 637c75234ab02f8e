// A CAF scheduler that runs every actor on the thread that serves the sockets.
//
// No handler blocks, so one thread is enough. With a separate worker thread, each message between processes
// would wake two more threads on its way. CAF's default workers also poll for work to steal.
#pragma once

#include <caf/io/middleman.hpp>
#include <caf/policy/work_sharing.hpp>
#include <caf/scheduler/coordinator.hpp>

namespace baton::actors {

// Configure CAF with no worker threads. The base class is then used only for its clock.
class OneThread final : public caf::scheduler::coordinator<caf::policy::work_sharing> {
 public:
  using coordinator::coordinator;

  // Takes over a reference to the actor, and keeps it for as long as the actor has messages.
  void enqueue(caf::resumable* actor) override {
    caf::io::network::multiplexer& sockets = system().middleman().backend();
    sockets.post([this, &sockets, actor] {
      if (actor->resume(&sockets, max_throughput()) == caf::resumable::resume_later) return enqueue(actor);
      intrusive_ptr_release(actor);
    });
  }
};

}  // namespace baton::actors
