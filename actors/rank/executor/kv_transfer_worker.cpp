#include "actors/rank/executor/kv_transfer_worker.hpp"

#include <algorithm>
#include <array>
#include <cassert>

#include "actors/rank/executor/staging.hpp"

namespace baton::actors {
namespace {

// A buffer is one byte for the header's length, the header, padding up to here, and then the KV.
constexpr std::size_t kv_offset = 256;

std::span<const std::int32_t> as_span(const google::protobuf::RepeatedField<std::int32_t>& pages) {
  return {pages.data(), static_cast<std::size_t>(pages.size())};
}

}  // namespace

std::size_t KvTransferWorker::buffer_bytes(const model::CacheLayout& layout) {
  return kv_offset + staging_kv_bytes(layout);
}

void KvTransferWorker::on(const msg::SendKv& send) {
  const msg::KvHeader& header = send.header();
  const auto parts = model::handoff_parts(memory_.layout(), shard_, {send.target_rank(), send.target_tp()},
                                          header.is_state());
  const std::size_t bytes = model::handoff_bytes(memory_.layout(), parts, header.tokens());
  kernels::SendBuffer buffer = link_.try_acquire_for(send.target_address()).value();
  write_header(header, buffer);
  memory_.gather(header, parts, as_span(send.pages()), buffer.bytes().subspan(kv_offset, bytes));
  report_copied(header);
  targets_[send.transfer()] = header.target().name();
  link_.send(send.target_address(), std::move(buffer), kv_offset + bytes, send.transfer());
}

void KvTransferWorker::on(const msg::StoreKv& store) {
  const msg::KvHeader& header = store.header();
  const auto parts = model::handoff_parts(memory_.layout(), {header.source_rank(), header.source_tp()},
                                          shard_, header.is_state());
  const auto kv = landed_.at(store.buffer()).bytes().subspan(kv_offset);
  memory_.scatter(header, parts, as_span(store.pages()), kv);
  landed_.erase(store.buffer());
  report_copied(header);
}

void KvTransferWorker::on(const msg::DropKv& drop) {
  landed_.erase(drop.buffer());
}

void KvTransferWorker::on(const msg::ForgetPeers& forget) {
  for (const msg::Member& member : forget.members()) link_.forget(member.kv_address());
}

void KvTransferWorker::on(const msg::CopyPages& copy) {
  host_copies_.push_back(copy);
}

void KvTransferWorker::copy_once_with_host() {
  if (host_copies_.empty()) return;
  const msg::CopyPages copy = std::move(host_copies_.front());
  host_copies_.pop_front();
  if (!host_copies_.empty()) wake();
  for (int index = 0; index < copy.pages_size(); ++index) {
    const std::int32_t page = copy.pages(index);
    const bool is_state = index >= copy.pages_size() - copy.state_pages();
    copy.to_host() ? memory_.save(page, is_state, copy.slots(index))
                   : memory_.load(page, is_state, copy.slots(index));
  }
  msg::PagesCopied copied;
  copied.set_ticket(copy.ticket());
  outbox_.send(executor(outbox_.process()), std::move(copied));
}

void KvTransferWorker::wait() {
  for (kernels::KvLink::Event& event : link_.wait()) std::visit([this](auto& news) { report(news); }, event);
}

void KvTransferWorker::write_header(const msg::KvHeader& header, const kernels::SendBuffer& buffer) {
  std::array<std::byte, kv_offset> bytes{static_cast<std::byte>(header.ByteSizeLong())};
  const bool fits = header.SerializeToArray(&bytes[1], kv_offset - 1);
  assert(fits);
  if (link_.is_on_gpu(buffer)) {
    memory_.copy_to_device(bytes, buffer.bytes().first(kv_offset));
  } else {
    std::ranges::copy(bytes, buffer.bytes().begin());
  }
}

bool KvTransferWorker::read_header(const kernels::ReceivedBuffer& buffer, msg::KvHeader& header) {
  if (buffer.bytes().size() < kv_offset) return false;
  std::array<std::byte, kv_offset> bytes{};
  if (link_.is_on_gpu(buffer)) {
    memory_.copy_from_device(buffer.bytes().first(kv_offset), bytes);
  } else {
    std::ranges::copy(buffer.bytes().first(kv_offset), bytes.begin());
  }
  return header.ParseFromArray(&bytes[1], std::to_integer<int>(bytes[0]));
}

void KvTransferWorker::report(kernels::Sent& sent) {
  msg::KvSent news;
  news.set_transfer(sent.cookie);
  const std::string target = targets_.extract(sent.cookie).mapped();
  if (!sent.ok) news.set_error("cannot send KV to " + target + ": " + sent.error);
  outbox_.send(executor(outbox_.process()), std::move(news));
}

void KvTransferWorker::report(kernels::Landed& landed) {
  msg::KvLanded news;
  if (!read_header(landed.buffer, *news.mutable_header())) return;
  news.set_buffer(++landings_);
  news.set_bytes(landed.buffer.bytes().size() - kv_offset);
  landed_.emplace(news.buffer(), std::move(landed.buffer));
  outbox_.send(executor(outbox_.process()), std::move(news));
}

void KvTransferWorker::report_copied(const msg::KvHeader& header) {
  auto copied = msg::about<msg::KvCopied>(header.attempt());
  copied.set_tokens(header.tokens());
  outbox_.send(executor(outbox_.process()), std::move(copied));
}

}  // namespace baton::actors
