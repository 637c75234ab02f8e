#include "kernels/transport/ucx_link.hpp"

#include <atomic>

#include "kernels/transport/ucx_receiver.hpp"
#include "kernels/transport/ucx_sender.hpp"
#include "kernels/transport/ucx_worker.hpp"

namespace baton::kernels {
namespace {

class UcxLink final : public KvLink {
 public:
  UcxLink(std::size_t buffer_bytes, int buffers, const UcxMemory& memory, const Interface& interface,
          std::uint64_t password)
      : is_on_gpu_(memory.on_gpu),
        send_buffers_(buffer_bytes, buffers, memory.allocate),
        receive_buffers_(buffer_bytes, buffers, memory.allocate),
        worker_(make_kv_worker(memory.on_gpu, interface, password)),
        sender_(worker_, memory.on_gpu),
        receiver_(worker_, receive_buffers_, memory.on_gpu, interface.address, password) {}

  std::string address() const override { return receiver_.address().to_string(); }
  bool is_on_gpu(const StagingLease&) const override { return is_on_gpu_; }

  std::optional<SendBuffer> try_acquire() override {
    return send_buffers_.try_acquire(send_buffers_.buffer_bytes());
  }

  void send(const std::string& peer, SendBuffer buffer, std::size_t length, std::uint64_t cookie) override {
    sender_.send(peer, std::move(buffer), length, cookie);
  }

  std::vector<Event> wait() override {
    std::vector<Event> events;
    while (true) {
      worker_.progress();
      if (sender_.close_broken_connections() || receiver_.close_broken_connections()) continue;
      sender_.collect(events);
      receiver_.collect(events);
      if (receiver_.start_fetches()) continue;
      if (woken_.exchange(false) || !events.empty()) return events;
      worker_.sleep();
    }
  }

  // The flag is needed because sleep() also returns for UCX's own reasons.
  void wake() override {
    woken_ = true;
    worker_.signal();
  }

  void forget(const std::string& peer) override { sender_.disconnect(peer, "the peer was given up"); }

 private:
  bool is_on_gpu_;
  StagingPool send_buffers_;
  StagingPool receive_buffers_;
  UcxWorker worker_;
  UcxSender sender_;
  UcxReceiver receiver_;
  std::atomic<bool> woken_ = false;
};

}  // namespace

bool ucx_moves_gpu_memory() {
  return make_kv_worker(true, interface_with("127.0.0.1"), 0).supports(UCS_MEMORY_TYPE_CUDA);
}

std::unique_ptr<KvLink> make_ucx_link(std::size_t buffer_bytes, int buffers, const UcxMemory& memory,
                                      const UcxNetwork& network) {
  const Interface interface = interface_with(network.host);
  make_ucx_use(interface);
  return std::make_unique<UcxLink>(buffer_bytes, buffers, memory, interface, network.password);
}

}  // namespace baton::kernels
