// Gives an actor its mailbox, which is a CAF typed actor. They are all made here, so that no core includes
// CAF.
//
// Every mailbox has the same CAF type. A send is checked against the receiver's inbox when it is compiled
// (actors/protocol/inbox.hpp), and again here, since another process may be of another version.
#include <caf/actor_system.hpp>
#include <caf/send.hpp>
#include <caf/typed_actor.hpp>
#include <caf/typed_event_based_actor.hpp>

#include "actors/runtime/dropped.hpp"
#include "actors/runtime/live_actor.hpp"
#include "actors/runtime/message_bus.hpp"

namespace baton::actors {

struct Letter {
  Sender from;
  MessagePtr message;
};

}  // namespace baton::actors

// A Letter never leaves its process. A message for another process goes in a msg::Envelope.
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(baton::actors::Letter)

namespace baton::actors {
namespace {

using LetterHandler = caf::typed_actor<caf::reacts_to<Letter>>;

// The actor is an argument and not a capture: CAF 0.17 dereferences a null pointer when it spawns a function
// with no arguments.
LetterHandler::behavior_type handle_letters(const std::shared_ptr<LiveActor>& actor) {
  return {[actor](const Letter& letter) { actor->handle(*letter.from, *letter.message); }};
}

}  // namespace

void spawn_live(MessageBus& bus, const std::string& path, std::unique_ptr<Actor> actor) {
  const InboxTest accepts = actor->inbox();
  const auto live = std::make_shared<LiveActor>(bus, path, std::move(actor));
  const LetterHandler handler = bus.system().spawn(handle_letters, live);
  bus.open_mailbox(path, [accepts, live, handler](const Sender& from, const MessagePtr& message) {
    if (accepts(*message) || Accepts<msg::Describe>::holds(*message)) {
      live->expect();
      caf::anon_send(handler, Letter{from, message});
    } else if (message->GetDescriptor() != msg::Start::descriptor()) {  // Every actor is offered Start.
      note_dropped(message->GetTypeName(), live->self().path());
    }
  });
  bus.notify(path, std::make_shared<msg::Start>());
}

}  // namespace baton::actors
