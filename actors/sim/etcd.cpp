#include "actors/sim/etcd.hpp"

namespace baton::sim {
namespace {

constexpr Duration lease_time = 2s;
constexpr Duration etcd_poll_interval = 200ms;

}  // namespace

msg::Ballot Etcd::poll(const msg::Process& node, bool stands) {
  msg::Ballot ballot;
  const Time now = clock_.now();
  if (now < std::max(down_until_, cut_until_[node.node()])) {
    ballot.set_error("etcd does not answer");
    return ballot;
  }
  if (now >= std::max(renewed_at_, down_until_) + lease_time || (holder_ == node && !stands)) holder_.reset();
  if (!holder_ && stands) {
    holder_ = node;
    revision_ += 1;
  }
  if (!holder_) return ballot;
  if (holder_ == node) renewed_at_ = now;
  ballot.set_holder(holder_->node());
  ballot.set_revision(revision_);
  ballot.set_is_own(holder_ == node);
  return ballot;
}

FakeElectionEdge::FakeElectionEdge(World& world, Etcd& etcd, Process& node, bool polls)
    : clock_(world.clock()),
      etcd_(etcd),
      node_(node),
      polls_(polls),
      outbox_(world.outbox(election_edge(node.id).address)) {
  *ballot_.mutable_stored() = etcd.stored_by(node.id.node());
  world.attach(election_edge(node.id), *this);
}

void FakeElectionEdge::on(const msg::Campaign& campaign) {
  msg::Epoch& stored = etcd_.stored_by(node_.id.node());
  stored = std::max(stored, campaign.highest());
  const bool is_first = !std::exchange(stands_, campaign.stands()).has_value();
  if (is_first) outbox_->send(uplink(node_.id), ballot_);
  if (polls_)
    clock_.after(clock_.moment(), node_, [this, is_first] { is_first ? poll_again_and_again() : poll(); });
}

void FakeElectionEdge::poll() {
  msg::Ballot ballot = etcd_.poll(node_.id, stands_.value());
  *ballot.mutable_stored() = ballot_.stored();
  if (ballot.SerializeAsString() != std::exchange(ballot_, ballot).SerializeAsString())
    outbox_->send(uplink(node_.id), std::move(ballot));
}

void FakeElectionEdge::poll_again_and_again() {
  poll();
  clock_.after(etcd_poll_interval, node_, [this] { poll_again_and_again(); });
}

}  // namespace baton::sim
