// Prints the bytes a second that raw UCX moves between two threads, with the settings, the size of message
// and the number in flight of a hand-off. Nothing is gathered, checked or stored.
#include <fmt/core.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "actors/executor/staging.hpp"
#include "kernels/transport/kv_wire.hpp"
#include "kernels/transport/ucx_worker.hpp"

namespace {

using namespace baton::kernels;

constexpr int most_in_flight = baton::actors::staging_buffers / 2;

ucp_ep_h connect(UcxWorker& from, UcxWorker& to) {
  ucp_address_t* address = nullptr;
  std::size_t length = 0;
  check_ucx(ucp_worker_get_address(to.get(), &address, &length), "give its address");
  const ucp_ep_params_t parameters{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
  ucp_ep_h endpoint = nullptr;
  check_ucx(ucp_ep_create(from.get(), &parameters, &endpoint), "connect");
  ucp_worker_release_address(to.get(), address);
  return endpoint;
}

class Pipe {
 public:
  explicit Pipe(std::size_t message_bytes) : message_bytes_(message_bytes) {
    receiver_.handle_messages(kv_message_id, on_message, this);
    std::thread([this] {
      for (;; receiver_.sleep()) receiver_.progress();
    }).detach();
  }

  void move(std::size_t messages) {
    for (; messages > 0; --messages) {
      wait_until_in_flight(most_in_flight - 1);
      const ucp_request_param_t parameters{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                           .flags = UCP_AM_SEND_FLAG_EAGER};
      const char* buffer = &buffers_[sent_++ % most_in_flight * message_bytes_];
      void* request =
          ucp_am_send_nbx(endpoint_, kv_message_id, nullptr, 0, buffer, message_bytes_, &parameters);
      UCS_PTR_IS_PTR(request) ? ucp_request_free(request) : check_ucx(UCS_PTR_STATUS(request), "send");
    }
    wait_until_in_flight(0);
  }

 private:
  static ucs_status_t on_message(void* self, const void*, std::size_t, void*, std::size_t,
                                 const ucp_am_recv_param_t*) {
    auto& pipe = *static_cast<Pipe*>(self);
    pipe.received_ += 1;
    pipe.sender_.signal();
    return UCS_OK;
  }

  void wait_until_in_flight(int messages) {
    for (sender_.progress(); sent_ - received_ > messages; sender_.progress()) sender_.sleep();
  }

  std::size_t message_bytes_;
  UcxWorker sender_ = make_kv_worker(false, "lo", 0);
  UcxWorker receiver_ = make_kv_worker(false, "lo", 0);
  ucp_ep_h endpoint_ = connect(sender_, receiver_);
  std::vector<char> buffers_ = std::vector<char>(most_in_flight * message_bytes_, 1);
  int sent_ = 0;
  std::atomic<int> received_ = 0;
};

}  // namespace

int main(int count, char** words) {
  const std::size_t page_bytes = count == 3 ? std::strtoull(words[1], nullptr, 10) : 0;
  if (page_bytes == 0) {
    fmt::print(stderr, "usage: ucx_benchmark PAGE_BYTES PAGES\n");
    return 1;
  }
  const std::size_t pages_each = std::max<std::size_t>(baton::actors::least_staging_bytes / page_bytes, 1);
  const std::size_t messages = std::strtoull(words[2], nullptr, 10) / pages_each;
  Pipe pipe(pages_each * page_bytes);
  pipe.move(16);  // Connects, and touches the buffers.
  const auto began = std::chrono::steady_clock::now();
  pipe.move(messages);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - began;
  fmt::print("{:.0f}\n", static_cast<double>(messages * pages_each * page_bytes) / time.count());
  std::fflush(stdout);
  std::_Exit(0);  // The receiver's thread never ends.
}
