// A UCX context and its one worker, which can sleep. For this folder only, as it brings in ucp.h.
#pragma once

#include <ucp/api/ucp.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace baton::kernels {

// Throws std::runtime_error, saying that UCX could not do `action`, unless `status` is UCS_OK.
void check_ucx(ucs_status_t status, std::string_view action);

// Closes the endpoint without telling its peer. Its sends fail, and complete in later calls of progress().
void force_close(ucp_ep_h endpoint);

// Sends a header with no data. If the header cannot be sent, the connection is broken, and each end detects
// that by itself.
void send_header(ucp_ep_h endpoint, unsigned id, std::span<const std::byte> header);

class UcxWorker {
 public:
  // One of UCX's variables. UCX_TCP_CONN_NB=y is {"CONN_NB", "y", "TCP_"}.
  struct Setting {
    std::string name;
    std::string value;
    std::string transport_prefix;
  };

  // It sends `client_id` to the listeners that it dials.
  UcxWorker(const std::vector<Setting>& settings, std::uint64_t client_id);

  ucp_worker_h get() const { return worker_.get(); }

  bool supports(ucs_memory_type_t memory) const;

  // Does all that can be done without waiting. Every callback runs in here, or in the UCX call whose
  // operation it completes.
  void progress();

  // Returns once progress() may have more to do, or signal() was called since the last sleep.
  void sleep();

  // Safe from any thread.
  void signal();

  // A null `handler` stops the delivery. A handler that returns UCS_INPROGRESS keeps the message's data.
  void handle_messages(unsigned id, ucp_am_recv_callback_t handler, void* argument);

 private:
  std::unique_ptr<ucp_context, decltype(&ucp_cleanup)> context_{nullptr, ucp_cleanup};
  std::unique_ptr<ucp_worker, decltype(&ucp_worker_destroy)> worker_{nullptr, ucp_worker_destroy};
};

}  // namespace baton::kernels
