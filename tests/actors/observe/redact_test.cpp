#include "actors/runtime/redact.hpp"

#include <doctest/doctest.h>

#include <random>

#include "messages/group.pb.h"
#include "messages/rank.pb.h"
#include "messages/request.pb.h"
#include "messages/state.pb.h"

namespace baton::actors {
namespace {

using Field = google::protobuf::FieldDescriptor;
using Reflection = google::protobuf::Reflection;

// Gives fields random values, and leaves the twin the same but for its content.
class Filler {
 public:
  void fill(Message& message, Message& twin) {
    for (int index = 0; index < message.GetDescriptor()->field_count(); ++index) {
      const Field* field = message.GetDescriptor()->field(index);
      for (auto count = random_() % 3; count > 0; --count) {
        if (field->message_type() != nullptr) {
          fill(inner(message, field), inner(twin, field));
          continue;
        }
        const std::uint64_t bits = random_() >> random_() % 64;
        put(message, field, bits);
        if (field->full_name() != "baton.msg.Content.opaque") put(twin, field, bits);
      }
    }
  }

 private:
  static Message& inner(Message& message, const Field* field) {
    const Reflection& reflection = *message.GetReflection();
    return *(field->is_repeated() ? reflection.AddMessage(&message, field)
                                  : reflection.MutableMessage(&message, field));
  }

  // Strings are of such lengths that the length of what holds them takes one byte, or two, or three.
  static void put(Message& message, const Field* field, std::uint64_t bits) {
    const auto store = [&](auto add, auto set, const auto& value) {
      (message.GetReflection()->*(field->is_repeated() ? add : set))(&message, field, value);
    };
    switch (field->cpp_type()) {
      case Field::CPPTYPE_INT32:
        return store(&Reflection::AddInt32, &Reflection::SetInt32, static_cast<std::int32_t>(bits));
      case Field::CPPTYPE_UINT32:
        return store(&Reflection::AddUInt32, &Reflection::SetUInt32, static_cast<std::uint32_t>(bits));
      case Field::CPPTYPE_INT64:
        return store(&Reflection::AddInt64, &Reflection::SetInt64, static_cast<std::int64_t>(bits));
      case Field::CPPTYPE_UINT64:
        return store(&Reflection::AddUInt64, &Reflection::SetUInt64, bits);
      case Field::CPPTYPE_DOUBLE:
        return store(&Reflection::AddDouble, &Reflection::SetDouble, static_cast<double>(bits));
      case Field::CPPTYPE_BOOL:
        return store(&Reflection::AddBool, &Reflection::SetBool, bits % 2 == 0);
      case Field::CPPTYPE_STRING:
        return store(&Reflection::AddString, &Reflection::SetString,
                     std::string(bits % 16 == 1 ? 20000 : bits % 200, 'x'));
      default:
        return;
    }
  }

  std::mt19937_64 random_;
};

TEST_CASE("redaction takes the content out of every type of message, and nothing else") {
  Filler filler;
  int shortened = 0;
  for (const auto* known : {msg::Content::descriptor(), msg::Token::descriptor(), msg::Row::descriptor(),
                            msg::GroupReport::descriptor(), msg::RoomState::descriptor()}) {
    for (int index = 0; index < known->file()->message_type_count(); ++index) {
      const auto* type = known->file()->message_type(index);
      CAPTURE(type->name());
      const Message& empty = *google::protobuf::MessageFactory::generated_factory()->GetPrototype(type);
      for (int round = 0; round < 20; ++round) {
        const std::unique_ptr<Message> message(empty.New());
        const std::unique_ptr<Message> twin(empty.New());
        filler.fill(*message, *twin);
        REQUIRE((serialize_redacted(*message) == twin->SerializeAsString()));
        shortened += twin->ByteSizeLong() < message->ByteSizeLong() ? 1 : 0;
      }
    }
  }
  CHECK(shortened > 100);
}

}  // namespace
}  // namespace baton::actors
