// Turns an inbox into a caf::typed_actor. All typed actors are made here, so that no core has to include CAF.
#include <caf/actor_system.hpp>
#include <caf/send.hpp>
#include <caf/typed_actor.hpp>
#include <caf/typed_event_based_actor.hpp>
#include <cassert>

#include "actors/protocol/addresses.hpp"
#include "actors/runtime/dropped.hpp"
#include "actors/runtime/live_actor.hpp"
#include "actors/runtime/message_bus.hpp"

namespace baton::actors {

template <class M>
struct Letter {
  Sender from;
  std::shared_ptr<const M> message;
};

}  // namespace baton::actors

// A Letter never leaves its process. A message for another process goes in a msg::Envelope.
template <class M>
struct caf::allowed_unsafe_message_type<baton::actors::Letter<M>> : std::true_type {};

namespace baton::actors {
namespace {

template <class... Messages>
Mailbox spawn_as(Accepts<Messages...>, caf::actor_system& system, const std::shared_ptr<LiveActor>& live) {
  using Handle = caf::typed_actor<caf::reacts_to<Letter<Messages>>...>;
  const auto behave = [](const std::shared_ptr<LiveActor>& actor) -> typename Handle::behavior_type {
    return {[actor](const Letter<Messages>& letter) { actor->handle(*letter.from, *letter.message); }...};
  };
  // `live` is passed and not captured: CAF 0.17 dereferences a null pointer when it spawns a function with no
  // arguments.
  const Handle handle = system.spawn(behave, live);
  return [handle, live](const Sender& from, const MessagePtr& message) {
    const bool is_accepted = Accepts<Messages...>::dispatch(*message, [&]<class M>(const M& typed) {
      live->expect();
      caf::anon_send(handle, Letter<M>{from, std::shared_ptr<const M>(message, &typed)});
    });
    // Every actor is offered Start, whether it has a use for it or not.
    if (!is_accepted && message->GetDescriptor() != msg::Start::descriptor())
      note_dropped(message->GetTypeName(), live->self().path());
  };
}

template <class Inbox, class... Others>
Mailbox spawn_one_of(std::type_index inbox, caf::actor_system& system,
                     const std::shared_ptr<LiveActor>& live) {
  if (inbox == typeid(Inbox)) return spawn_as(typename Inbox::template And<msg::Describe>(), system, live);
  if constexpr (sizeof...(Others) > 0) return spawn_one_of<Others...>(inbox, system, live);
  assert(false && "every core's inbox is listed in spawn_typed");
  return {};
}

}  // namespace

void spawn_typed(MessageBus& bus, const std::string& path, std::unique_ptr<Actor> actor) {
  const std::type_index inbox = actor->inbox();
  const auto live = std::make_shared<LiveActor>(bus, path, std::move(actor));
  bus.open_mailbox(path, spawn_one_of<RoomInbox, NodeInbox, SupervisorInbox, ConsoleInbox, GatewayInbox,
                                      RouterInbox, AdmissionInbox, LeaderInbox, FollowerInbox, ExecutorInbox,
                                      ManagerInbox, RosterInbox, UplinkInbox>(inbox, bus.system(), live));
  bus.notify(path, std::make_shared<msg::Start>());
}

}  // namespace baton::actors
