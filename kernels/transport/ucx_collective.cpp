#include "kernels/transport/ucx_collective.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cassert>
#include <charconv>
#include <chrono>
#include <functional>
#include <map>

#include "kernels/transport/ucx_worker.hpp"

namespace baton::kernels {
namespace {

// UCX cannot sleep while a send waits for room in a peer's queue, so a rank sends one piece and then waits
// for the peer's. A queue then holds at most four pieces (two from the partner, one from each later
// partner), which is 68 of UCX's 8 KB slots; and UCX frees the 256 slots a half at a time.
constexpr std::size_t piece_bytes = 128 * 1024;
constexpr const char* queue_slots = "256";

// Ranks with a core each arrive within microseconds of each other, sooner than a sleeper could wake.
constexpr std::chrono::microseconds spin_time{50};

std::string to_hex(std::span<const unsigned char> bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) text += {digits[byte / 16], digits[byte % 16]};
  return text;
}

std::vector<unsigned char> from_hex(const std::string& text) {
  std::vector<unsigned char> bytes(text.size() / 2);
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    const char* digits = &text[2 * index];
    if (std::from_chars(digits, digits + 2, bytes[index], 16).ptr != digits + 2) return {};
  }
  return bytes;
}

bool in_progress(ucs_status_ptr_t request) {
  return UCS_PTR_IS_PTR(request) && ucp_request_check_status(request) == UCS_INPROGRESS;
}

// Frees the request, and says how it stood.
ucs_status_t release(ucs_status_ptr_t request) {
  if (!UCS_PTR_IS_PTR(request)) return UCS_PTR_STATUS(request);
  const ucs_status_t status = ucp_request_check_status(request);
  ucp_request_free(request);
  return status;
}

}  // namespace

// Swaps bytes with one peer at a time. After a failure the worker never makes progress again, which is what
// keeps UCX from touching the buffers of the requests that were left unfinished.
class UcxCollective::Exchanger {
 public:
  explicit Exchanger(int rank) : rank_(rank) {}

  std::string address() const {
    ucp_address_t* address = nullptr;
    std::size_t length = 0;
    check_ucx(ucp_worker_get_address(worker_.get(), &address, &length), "give its address");
    std::string text = to_hex({reinterpret_cast<const unsigned char*>(address), length});
    ucp_worker_release_address(worker_.get(), address);
    return text;
  }

  void connect(int peer, const std::string& address) {
    const std::vector<unsigned char> bytes = from_hex(address);
    if (bytes.empty()) fail(peer, UCS_ERR_INVALID_ADDR);
    const ucp_ep_params_t parameters{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                     .address = reinterpret_cast<const ucp_address_t*>(bytes.data())};
    const ucs_status_t status = ucp_ep_create(worker_.get(), &parameters, &endpoints_[peer]);
    if (status != UCS_OK) fail(peer, status);
  }

  void exchange(int peer, std::span<const std::byte> ours, std::span<std::byte> theirs) {
    for (std::size_t start = 0; start < ours.size(); start += piece_bytes) {
      const std::size_t length = std::min(piece_bytes, ours.size() - start);
      exchange_piece(peer, &ours[start], &theirs[start], length);
    }
  }

  void add_from(int peer, std::span<float> values) {
    for (std::size_t start = 0; start < values.size(); start += addends_.size()) {
      const std::size_t count = std::min(addends_.size(), values.size() - start);
      float* sums = &values[start];
      exchange_piece(peer, sums, addends_.data(), count * sizeof(float));
      std::transform(sums, sums + count, addends_.begin(), sums, std::plus<>());
    }
  }

  void abort() {
    aborted_ = true;
    worker_.signal();
  }

  void throw_if_aborted() const {
    if (aborted_) throw CollectiveError("the group's collective was aborted");
  }

 private:
  // The tag is the sender's rank, as messages between two ranks keep their order.
  void exchange_piece(int peer, const void* ours, void* theirs, std::size_t length) {
    throw_if_aborted();
    const ucp_request_param_t plain{};
    void* receive = ucp_tag_recv_nbx(worker_.get(), theirs, length, peer, ~ucp_tag_t{0}, &plain);
    void* send = ucp_tag_send_nbx(endpoints_.at(peer), ours, length, rank_, &plain);
    const ucs_status_t sent = finish(send);
    const ucs_status_t received = sent == UCS_OK ? finish(receive) : release(receive);
    if (sent == UCS_OK && received == UCS_OK) return;
    throw_if_aborted();
    fail(peer, sent == UCS_OK ? received : sent);
  }

  ucs_status_t finish(ucs_status_ptr_t request) {
    const auto spin_until = std::chrono::steady_clock::now() + spin_time;
    while (in_progress(request) && !aborted_) {
      worker_.progress();
      if (!in_progress(request)) break;
      if (std::chrono::steady_clock::now() < spin_until) {
        sched_yield();
      } else {
        worker_.sleep();
      }
    }
    return release(request);
  }

  [[noreturn]] void fail(int peer, ucs_status_t status) {
    aborted_ = true;
    throw CollectiveError("cannot reach rank " + std::to_string(peer) + ": " + ucs_status_string(status));
  }

  int rank_;
  std::atomic<bool> aborted_ = false;
  std::vector<float> addends_ = std::vector<float>(piece_bytes / sizeof(float));
  std::map<int, ucp_ep_h> endpoints_;  // The worker destroys them.
  // UCX marks a System V segment for removal as soon as it has attached it, so a killed rank leaves none.
  UcxWorker worker_{UCP_FEATURE_TAG, {{"TLS", "sysv"}, {"RNDV_THRESH", "inf"}, {"FIFO_SIZE", queue_slots}}};
};

UcxCollective::UcxCollective(int rank, int size)
    : rank_(rank), size_(size), exchanger_(std::make_unique<Exchanger>(rank)) {
  assert(std::has_single_bit(static_cast<unsigned>(size)) && rank >= 0 && rank < size);
}

UcxCollective::~UcxCollective() = default;

std::string UcxCollective::address() const {
  return exchanger_->address();
}

void UcxCollective::connect(const std::vector<std::string>& addresses) {
  assert(std::ssize(addresses) == size_);
  for (int distance = 1; distance < size_; distance *= 2) {
    exchanger_->connect(rank_ ^ distance, addresses[rank_ ^ distance]);
  }
}

// Recursive doubling: each round adds one level of the tree. Addition commutes, so partners get equal bits.
void UcxCollective::all_reduce(std::span<float> values) {
  exchanger_->throw_if_aborted();
  for (int distance = 1; distance < size_; distance *= 2) exchanger_->add_from(rank_ ^ distance, values);
}

// Before each round a rank holds an aligned run of `distance` blocks, and its partner holds the next or last.
void UcxCollective::all_gather(std::span<std::byte> blocks) {
  assert(blocks.size() % size_ == 0);
  exchanger_->throw_if_aborted();
  for (int distance = 1; distance < size_; distance *= 2) {
    const int peer = rank_ ^ distance;
    const std::size_t run = blocks.size() / size_ * distance;
    const std::span<std::byte> ours = blocks.subspan(rank_ / distance * run, run);
    const std::span<std::byte> theirs = blocks.subspan(peer / distance * run, run);
    exchanger_->exchange(peer, ours, theirs);
  }
}

void UcxCollective::abort() {
  exchanger_->abort();
}

}  // namespace baton::kernels
