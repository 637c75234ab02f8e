// The links actor is the only CAF actor that other processes can see. It exchanges envelopes with the links
// actors of other processes, monitors those actors, and keeps this process's alarms.
#pragma once

#include <caf/actor.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <string>

#include "messages/base.pb.h"

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace baton::actors {

class MessageBus;

// CAF's mailbox guarantees that a message is written before it is read, but TSan cannot see that inside
// Debian's build of CAF. So a message passes through publishing() on its way to the links actor, and through
// published() when it arrives.
template <class M>
M&& publishing([[maybe_unused]] MessageBus& bus, M&& message) {
#ifdef __SANITIZE_THREAD__
  __tsan_release(&bus);
#endif
  return std::forward<M>(message);
}

template <class M>
M& published([[maybe_unused]] MessageBus& bus, M& message) {
#ifdef __SANITIZE_THREAD__
  __tsan_acquire(&bus);
#endif
  return message;
}

// What the links actor accepts from its own process.
struct Outgoing {
  msg::Process to;
  std::string envelope;
};

struct Watch {
  msg::Process process;
  std::string watcher;
};

struct Wake {};

caf::actor spawn_links(MessageBus& bus);

// Takes ownership of the listening socket.
void publish_links(MessageBus& bus, const caf::actor& links, int socket);

}  // namespace baton::actors

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(baton::actors::Outgoing)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(baton::actors::Watch)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(baton::actors::Wake)
