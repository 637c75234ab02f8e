#include "actors/runtime/kv_relay.hpp"

#include <netinet/tcp.h>
#include <pthread.h>

#include <algorithm>
#include <thread>

#include "kernels/transport/shm_wire.hpp"

namespace baton::actors {
namespace {

// One thread for each rank of a host with eight GPUs.
constexpr unsigned most_relay_threads = 8;

// Far more than any model's page.
constexpr std::uint32_t most_message_bytes = 1 << 30;

// While the socket is corked, the kernel packs several TLS records into each packet.
void set_cork(Tunnel& tunnel, int is_corked) {
  setsockopt(tunnel.far.next_layer().native_handle(), IPPROTO_TCP, TCP_CORK, &is_corked, sizeof(is_corked));
}

asio::awaitable<void> send_offered_kv(Tunnel& tunnel) {
  kernels::OfferedBuffers buffers;
  kernels::KvOffer offer;
  while (true) {
    const kernels::NoteStatus status = buffers.receive(tunnel.near.native_handle(), offer);
    if (status == kernels::NoteStatus::closed) co_return;
    if (status == kernels::NoteStatus::none_yet) {
      co_await tunnel.near.async_wait(Tunnel::Near::wait_read, asio::use_awaitable);
      continue;
    }
    const std::byte* message = buffers.memory_of(offer)->bytes().data();
    set_cork(tunnel, 1);
    co_await asio::async_write(tunnel.far, asio::buffer(&offer, sizeof(offer)), asio::use_awaitable);
    co_await asio::async_write(tunnel.far, asio::buffer(message, offer.length), asio::use_awaitable);
    set_cork(tunnel, 0);
  }
}

asio::awaitable<void> offer_received_kv(Tunnel& tunnel) {
  std::vector<std::optional<kernels::SharedMemory>> copies(kernels::most_kv_buffers);
  kernels::KvOffer offer;
  while (true) {
    co_await asio::async_read(tunnel.far, asio::buffer(&offer, sizeof(offer)), asio::use_awaitable);
    if (offer.buffer >= copies.size() || offer.length > most_message_bytes) co_return;
    std::optional<kernels::SharedMemory>& copy = copies[offer.buffer];
    const bool is_new = !copy || copy->bytes().size() < offer.length;
    if (is_new) copy.emplace("baton-kv", std::max(offer.length, 1U));
    co_await asio::async_read(tunnel.far, asio::buffer(copy->bytes().data(), offer.length),
                              asio::use_awaitable);
    const int descriptor = is_new ? copy->descriptor() : -1;
    if (!kernels::send_note(tunnel.near.native_handle(), kernels::bytes_of_note(offer), descriptor))
      co_return;
  }
}

asio::awaitable<void> relay_both_ways(Tunnel& tunnel, bool is_sender) {
  if (is_sender) {
    tunnel.run(copy_bytes(tunnel.far, tunnel.near));
    co_await send_offered_kv(tunnel);
  } else {
    tunnel.run(copy_bytes(tunnel.near, tunnel.far));
    co_await offer_received_kv(tunnel);
  }
}

}  // namespace

asio::awaitable<void> KvRelay::carry(Tunnel& tunnel) {
  asio::io_context& thread = next_thread();
  asio::ip::tcp::socket& far = tunnel.far.next_layer();
  far = asio::ip::tcp::socket(thread, asio::ip::tcp::v4(), far.release());
  tunnel.near = Tunnel::Near(thread, asio::local::stream_protocol(), tunnel.near.release());
  tunnel.home = thread.get_executor();
  co_await asio::co_spawn(thread, relay_both_ways(tunnel, tunnel.was_dialled_here), asio::use_awaitable);
}

asio::io_context& KvRelay::next_thread() {
  const std::size_t index =
      tunnels_++ % std::clamp(std::thread::hardware_concurrency(), 1U, most_relay_threads);
  if (index == threads_.size()) {
    asio::io_context& io = threads_.emplace_back(1);
    std::thread thread([&io, work = asio::make_work_guard(io)] { io.run(); });
    pthread_setname_np(thread.native_handle(), "baton-relay");
    thread.detach();
  }
  return threads_[index];
}

}  // namespace baton::actors
