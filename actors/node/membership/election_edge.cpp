#include "actors/node/membership/election_edge.hpp"

#include <fmt/format.h>
#include <pthread.h>
#include <spdlog/spdlog.h>

#include <fstream>
#include <thread>

#include "actors/hicache/page_hasher.hpp"

namespace baton::actors {
namespace {

// The least that etcd grants with its default timeouts. It finds an expired lease within another half second.
constexpr int lease_seconds = 2;
constexpr std::chrono::milliseconds etcd_poll_interval(200);

msg::Epoch epoch_in(const std::filesystem::path& file) {
  std::uint64_t era = 0;
  std::int64_t revision = 0;
  msg::Epoch epoch;
  if (std::ifstream(file) >> era >> revision) {
    epoch.set_era(era);
    epoch.set_revision(revision);
  }
  return epoch;
}

}  // namespace

ElectionEdge::ElectionEdge(const config::Config& config, const std::string& cluster_secret)
    : name_(config.node.name),
      key_(fmt::format("/baton/{:016x}/coordinator", short_sha256("etcd" + cluster_secret))),
      epoch_file_(config.cluster.state_dir / "epoch"),
      tries_(static_cast<int>(config.cluster.etcd.size()) + 1) {
  if (config.may_coordinate(config.node)) client_.emplace(config);
}

void ElectionEdge::open(std::unique_ptr<Outbox> outbox) {
  outbox_ = std::move(outbox);
  *ballot_.mutable_stored() = epoch_in(epoch_file_);
  std::thread thread([this] {
    while (true) {
      client_ ? tasks_.wait_at_most(etcd_poll_interval) : tasks_.wait();
      tasks_.run_pending();
      if (client_ && campaign_) poll();
    }
  });
  pthread_setname_np(thread.native_handle(), "baton-etcd");
  thread.detach();
}

void ElectionEdge::on(const msg::Campaign& campaign) {
  tasks_.push([this, campaign] {
    if (!campaign_) outbox_->send(uplink(outbox_->process()), ballot_);
    if (campaign.highest() > ballot_.stored() && (!campaign_ || campaign.highest() != campaign_->highest()))
      store(campaign.highest());
    campaign_ = campaign;
  });
}

void ElectionEdge::store(const msg::Epoch& epoch) const {
  const std::string draft = epoch_file_.string() + ".new";
  const bool is_written =
      static_cast<bool>(std::ofstream(draft) << epoch.era() << ' ' << epoch.revision() << std::endl);
  if (!is_written || std::rename(draft.c_str(), epoch_file_.c_str()) != 0)
    spdlog::warn("cannot store the epoch in {}", epoch_file_.string());
}

// Each member gets a try, and the first a second one, since the token may just have expired.
void ElectionEdge::poll() {
  msg::Ballot ballot;
  *ballot.mutable_stored() = ballot_.stored();
  for (int left = tries_; left > 0; --left) {
    try {
      const etcd::KeyValue key = hold_or_watch();
      ballot.clear_error();
      ballot.set_holder(key.value());
      ballot.set_revision(key.create_revision());
      ballot.set_is_own(lease_ != 0 && key.lease() == lease_);
      break;
    } catch (const EtcdError& error) {
      ballot.set_error(error.what());
    }
  }
  // The members' errors take turns, and one is enough.
  if (!ballot.error().empty() && !ballot_.error().empty() && tries_ > 2) return;
  if (ballot.SerializeAsString() != std::exchange(ballot_, ballot).SerializeAsString())
    outbox_->send(uplink(outbox_->process()), std::move(ballot));
}

etcd::KeyValue ElectionEdge::hold_or_watch() {
  if (lease_ != 0) {
    etcd::LeaseRequest renewal;
    renewal.set_id(lease_);
    if (client_->call<etcd::LeaseResponse>("Lease/LeaseKeepAlive", renewal).seconds() <= 0) lease_ = 0;
  }
  const bool stands = campaign_.value().stands();
  if (!stands) give_up_lease();
  etcd::KeyValue key = holder();
  if (stands && key.create_revision() == 0) {
    try_to_take();
    key = holder();
  }
  if (key.lease() != lease_) give_up_lease();
  return key;
}

// Empty if the key is free.
etcd::KeyValue ElectionEdge::holder() {
  etcd::RangeRequest request;
  request.set_key(key_);
  const auto response = client_->call<etcd::RangeResponse>("KV/Range", request);
  return response.kvs().empty() ? etcd::KeyValue() : response.kvs(0);
}

void ElectionEdge::try_to_take() {
  etcd::LeaseGrantRequest grant;
  grant.set_seconds(lease_seconds);
  if (lease_ == 0) lease_ = client_->call<etcd::LeaseResponse>("Lease/LeaseGrant", grant).id();
  etcd::TxnRequest transaction;
  etcd::TxnRequest::Compare& is_free = *transaction.add_compare();
  is_free.set_key(key_);
  is_free.set_target(etcd::TxnRequest::Compare::CREATE);
  is_free.set_create_revision(0);
  etcd::TxnRequest::Put& put = *transaction.add_success()->mutable_put();
  put.set_key(key_);
  put.set_value(name_);
  put.set_lease(lease_);
  client_->call<etcd::Ignored>("KV/Txn", transaction);
}

// If the call fails, the lease expires by itself.
void ElectionEdge::give_up_lease() {
  etcd::LeaseRequest request;
  request.set_id(std::exchange(lease_, 0));
  if (request.id() != 0) client_->call<etcd::Ignored>("Lease/LeaseRevoke", request);
}

}  // namespace baton::actors
