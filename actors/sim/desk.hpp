// Where the simulation's operator sits: at the console of whichever machine it is pointed to.
#pragma once

#include <functional>
#include <optional>

#include "actors/sim/machine.hpp"

namespace baton::sim {

class Desk {
 public:
  Desk(World& world, std::string name) : world_(world), name_(std::move(name)) {}

  // To the machine's node actor.
  template <AcceptedBy<NodeInbox> Order>
  void give(Machine& machine, Order order) {
    world_.outbox(address_at(machine).address)->send(node(machine.node_process().id), std::move(order));
  }

  // An earlier question gets no answer any more. Nor does this one if the machine stops.
  void ask(Machine& machine, std::function<void(const msg::Survey&)> then) {
    then_ = std::move(then);
    world_.attach(address_at(machine), *this);
    msg::TakeSurvey take;
    take.set_tag(++questions_);
    world_.outbox(address_at(machine).address)->send(console(machine.node_process().id), std::move(take));
  }

  void on(const msg::Survey& survey) const {
    if (survey.tag() == questions_) then_(survey);
  }

 private:
  Ref<Accepts<msg::Survey>> address_at(Machine& machine) const { return {machine.node_process().id, name_}; }

  World& world_;
  std::string name_;
  std::uint64_t questions_ = 0;
  std::function<void(const msg::Survey&)> then_;
};

}  // namespace baton::sim
