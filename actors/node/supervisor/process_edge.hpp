// The supervisors' edge to the operating system. It starts, samples, kills and reaps processes, and receives
// the signals that are sent to the node.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "actors/protocol/addresses.hpp"
#include "actors/runtime/runtime.hpp"
#include "actors/runtime/task_queue.hpp"
#include "messages/launch.pb.h"

namespace baton::actors {

// The descriptors that a child inherits. It reads its msg::Launch from standard input. This first descriptor
// is the HTTP socket for a gateway, and the packed weights for any other child.
inline constexpr int inherited_descriptor = 3;
inline constexpr int host_pool_descriptor = 4;
inline constexpr int api_keys_descriptor = 4;     // The same number, since a gateway has no host pool.
inline constexpr int model_files_descriptor = 5;  // See model/spec/small_files.hpp.
inline constexpr int draft_weights_descriptor = 6;
inline constexpr int origins_descriptor = 6;  // These two are a gateway's.
inline constexpr int tls_pair_descriptor = 7;

class ProcessEdge {
 public:
  struct Inheritance {
    msg::Launch launch;  // Its `process` is filled in for each child.
    int http_socket = -1;
    int api_keys = -1;
    int origins = -1;
    int tls_pair = -1;
    int weights = -1;
    int host_pool = -1;
    int model_files = -1;
    int draft_weights = -1;  // Negative without a draft model.
  };

  // Call this before any thread starts, so that every thread leaves the node's signals to run().
  static void block_signals();

  ProcessEdge(Runtime& runtime, const msg::Process& node, Inheritance inheritance);

  template <AcceptedBy<ProcessEdgeInbox> Order>
  void on(const Order& order) {
    tasks_.push([this, order] { carry_out(order); });
    wake();
  }

  // Runs until the node exits, and returns the node's error, if any. Call it on the main thread: Linux kills
  // a child when the thread that started the child ends.
  std::string run();

  // Safe from any thread. Ranks of the next generation, and all other processes from now on, start with this.
  void add_generation(const msg::Launch& launch) {
    tasks_.push([this, launch] { launches_.push_back(launch); });
  }

 private:
  void carry_out(const msg::StartProcess& start);
  void carry_out(const msg::KillProcess& kill);
  void carry_out(const msg::SampleProcess& sample);
  void carry_out(const msg::SignalProcess& order);
  void carry_out(const msg::Exit& exit);

  void wake() const;
  void reap();
  void report_exit(const msg::Process& process, const std::string& how, bool signalled);
  // Finds only children that are not reaped yet, whose pids therefore cannot have been reused.
  std::optional<pid_t> pid_of(const msg::Process& process) const;

  Runtime& runtime_;
  std::unique_ptr<Outbox> outbox_;
  Inheritance inheritance_;
  std::vector<msg::Launch> launches_{inheritance_.launch};  // By generation.
  pthread_t main_thread_;
  TaskQueue tasks_;
  std::map<pid_t, msg::Process> children_;
  std::optional<std::string> exit_;
};

}  // namespace baton::actors
