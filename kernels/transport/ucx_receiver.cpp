#include "kernels/transport/ucx_receiver.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <random>

namespace baton::kernels {
namespace {

void send_receipt(ucp_ep_h sender, std::uint64_t transfer, KvVerdict verdict) {
  const KvReceipt receipt{.transfer = transfer, .verdict = verdict};
  send_header(sender, kv_receipt_id, std::as_bytes(std::span(&receipt, 1)));
}

}  // namespace

UcxReceiver::UcxReceiver(UcxWorker& worker, StagingPool& buffers, bool buffers_on_gpu, in_addr host,
                         std::uint64_t password)
    : worker_(worker), buffers_(buffers), buffers_on_gpu_(buffers_on_gpu) {
  std::random_device entropy;
  address_.link = std::uniform_int_distribution<std::uint64_t>()(entropy);
  listen(host);
  guard_.emplace(address_.socket, password);
  worker_.handle_messages(kv_message_id, on_message, this);
  worker_.handle_messages(kv_confirmation_id, on_confirmation, this);
}

UcxReceiver::~UcxReceiver() {
  worker_.handle_messages(kv_message_id, nullptr, nullptr);
  worker_.handle_messages(kv_confirmation_id, nullptr, nullptr);
  ucp_listener_destroy(listener_);
  while (!connections_.empty()) close(connections_.begin()->first);
  worker_.progress();
}

void UcxReceiver::listen(in_addr host) {
  const sockaddr_in any_port{.sin_family = AF_INET, .sin_addr = host};
  const ucp_listener_params_t parameters{
      .field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
      .sockaddr = {.addr = reinterpret_cast<const sockaddr*>(&any_port), .addrlen = sizeof(any_port)},
      .conn_handler = {.cb = on_connection, .arg = this}};
  check_ucx(ucp_listener_create(worker_.get(), &parameters, &listener_), "listen for KV");

  ucp_listener_attr_t attributes{.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
  check_ucx(ucp_listener_query(listener_, &attributes), "give its port");
  std::memcpy(&address_.socket, &attributes.sockaddr, sizeof(address_.socket));
}

void UcxReceiver::on_connection(ucp_conn_request_h request, void* self) {
  const auto on_error = [](void* owner, ucp_ep_h sender, ucs_status_t status) {
    static_cast<UcxReceiver*>(owner)->connections_[sender] = status;
  };
  const ucp_ep_params_t parameters{.field_mask = UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                                 UCP_EP_PARAM_FIELD_ERR_HANDLER |
                                                 UCP_EP_PARAM_FIELD_CONN_REQUEST,
                                   .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                                   .err_handler = {.cb = on_error, .arg = self},
                                   .conn_request = request};
  auto& receiver = *static_cast<UcxReceiver*>(self);
  ucp_ep_h sender = nullptr;
  if (ucp_ep_create(receiver.worker_.get(), &parameters, &sender) != UCS_OK) return;  // UCX rejects it.
  receiver.connections_.emplace(sender, UCS_OK);
}

ucs_status_t UcxReceiver::on_message(void* self, const void* header, std::size_t header_length, void* data,
                                     std::size_t length, const ucp_am_recv_param_t* parameters) {
  auto& receiver = *static_cast<UcxReceiver*>(self);
  ucp_ep_h sender = parameters->reply_ep;
  if (header_length != sizeof(KvHeader) || !receiver.connections_.contains(sender)) return UCS_OK;
  KvHeader fields{};
  std::memcpy(&fields, header, sizeof(fields));

  if (fields.link != receiver.address_.link) {
    send_receipt(sender, fields.transfer, KvVerdict::wrong_link);
    return UCS_OK;
  }
  if (length > receiver.buffers_.buffer_bytes()) {
    send_receipt(sender, fields.transfer, KvVerdict::too_long);
    return UCS_OK;
  }
  const bool is_here = (parameters->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0;
  receiver.arrivals_.push_back({sender, fields.transfer, data, length, is_here});
  return UCS_INPROGRESS;
}

ucs_status_t UcxReceiver::on_confirmation(void* self, const void* header, std::size_t header_length, void*,
                                          std::size_t, const ucp_am_recv_param_t* parameters) {
  if (header_length != sizeof(KvHeader)) return UCS_OK;
  KvHeader fields{};
  std::memcpy(&fields, header, sizeof(fields));
  for (Fetch& fetch : static_cast<UcxReceiver*>(self)->fetches_) {
    Arrival& arrival = fetch.arrival;
    if (arrival.sender == parameters->reply_ep && arrival.transfer == fields.transfer)
      arrival.confirmed = true;
  }
  return UCS_OK;
}

bool UcxReceiver::start_fetches() {
  const std::size_t waiting = arrivals_.size();
  for (; !arrivals_.empty(); arrivals_.pop_front()) {
    std::optional<ReceivedBuffer> buffer = buffers_.try_acquire(arrivals_.front().length);
    if (!buffer) break;
    start(fetches_.emplace_back(Fetch{arrivals_.front(), std::move(*buffer)}));
  }
  return arrivals_.size() < waiting;
}

void UcxReceiver::start(Fetch& fetch) {
  if (fetch.arrival.confirmed && !buffers_on_gpu_) {  // Only an eager message is confirmed by now.
    const auto release = [worker = worker_.get()](std::byte* bytes) { ucp_am_data_release(worker, bytes); };
    fetch.buffer.stand_for({static_cast<std::byte*>(fetch.arrival.descriptor), release});
    fetch.status = UCS_OK;
    return;
  }
  ucp_request_param_t parameters{.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                 .user_data = &fetch};
  parameters.cb.recv_am = [](void* request, ucs_status_t status, std::size_t, void* fetched) {
    static_cast<Fetch*>(fetched)->status = status;
    ucp_request_free(request);
  };
  void* request = ucp_am_recv_data_nbx(worker_.get(), fetch.arrival.descriptor, fetch.buffer.bytes().data(),
                                       fetch.arrival.length, &parameters);
  if (!UCS_PTR_IS_PTR(request)) fetch.status = UCS_PTR_STATUS(request);
}

void UcxReceiver::collect(std::vector<KvLink::Event>& events) {
  fetches_.remove_if([&](Fetch& fetch) {
    const Arrival& arrival = fetch.arrival;
    if (fetch.status == UCS_INPROGRESS) return false;
    if (arrival.sender == nullptr) return true;
    const bool is_whole = fetch.status == UCS_OK;
    if (is_whole && !arrival.confirmed) return false;
    send_receipt(arrival.sender, arrival.transfer, is_whole ? KvVerdict::landed : KvVerdict::unreadable);
    if (is_whole) events.emplace_back(Landed{std::move(fetch.buffer)});
    return true;
  });
}

bool UcxReceiver::close_broken_connections() {
  std::vector<ucp_ep_h> broken;
  for (const auto& [sender, status] : connections_) {
    if (status != UCS_OK) broken.push_back(sender);
  }
  for (ucp_ep_h sender : broken) close(sender);
  return !broken.empty();
}

void UcxReceiver::close(ucp_ep_h sender) {
  for (const Arrival& arrival : arrivals_) {
    if (arrival.sender == sender) ucp_am_data_release(worker_.get(), arrival.descriptor);
  }
  for (Fetch& fetch : fetches_) {
    if (fetch.arrival.sender == sender) fetch.arrival.sender = nullptr;
  }
  std::erase_if(arrivals_, [sender](const Arrival& arrival) { return arrival.sender == sender; });
  force_close(sender);
  connections_.erase(sender);
}

}  // namespace baton::kernels
