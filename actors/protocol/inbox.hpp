// Typed inboxes and addresses. An inbox is the list of message types that an actor accepts, and sending the
// actor any other type fails to compile.
#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <typeinfo>
#include <utility>

#include "messages/ids.hpp"

namespace baton::actors {

using Message = google::protobuf::Message;
using MessagePtr = std::shared_ptr<const Message>;

template <class... Messages>
struct Accepts {
  template <class M>
  static constexpr bool accepts = (std::same_as<M, Messages> || ...);

  template <class... More>
  using And = Accepts<Messages..., More...>;

  // Calls `handler` with the message as its own type. False if that type is not in the list.
  template <class Handler>
  static bool dispatch(const Message& message, Handler&& handler) {
    const std::type_info& type = typeid(message);  // Several times faster than asking for descriptors.
    return ((type == typeid(Messages) && (handler(static_cast<const Messages&>(message)), true)) || ...);
  }

  static bool holds(const Message& message) {
    return dispatch(message, [](const Message&) {});
  }
};

template <class M, class Inbox>
concept AcceptedBy = Inbox::template accepts<M>;

// The address of an actor or an edge that accepts `Inbox`.
template <class Inbox>
struct Ref {
  explicit Ref(msg::Address known) : address(std::move(known)) {}

  Ref(const msg::Process& process, std::string path) {
    *address.mutable_process() = process;
    address.set_path(std::move(path));
  }

  msg::Address address;
};

// Sends in the name of one actor or edge. Sending never blocks and never fails: see messages/base.proto.
class Outbox {
 public:
  virtual ~Outbox() = default;

  virtual const msg::Address& self() const = 0;
  const msg::Process& process() const { return self().process(); }

  template <class Inbox, AcceptedBy<Inbox> M>
  void send(const Ref<Inbox>& to, M message) {
    post(to.address, std::make_shared<const M>(std::move(message)));
  }

  // For an outbox that wraps this one, and passes on a message whose type it has already checked.
  void forward(const msg::Address& to, MessagePtr message) { post(to, std::move(message)); }

 protected:
  virtual void post(const msg::Address& to, MessagePtr message) = 0;
};

}  // namespace baton::actors
