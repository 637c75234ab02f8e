// The one CAF actor that other processes can see. It carries envelopes to and from its twins there, monitors
// them, and keeps this process's alarms.
#pragma once

#include <caf/actor.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <string>

#include "messages/base.pb.h"

namespace baton::actors {

class Exchange;

// What the links actor accepts from its own process.
struct Outgoing {
  msg::Process to;
  std::string envelope;
};

struct Watch {
  msg::Process process;
  std::string watcher;
};

struct Wake {
  std::string path;
};

caf::actor spawn_links(Exchange& exchange);

// Takes ownership of the socket, which listens.
void publish_links(Exchange& exchange, const caf::actor& links, int socket);

}  // namespace baton::actors

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(baton::actors::Outgoing)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(baton::actors::Watch)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(baton::actors::Wake)
