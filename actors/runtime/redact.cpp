#include "actors/runtime/redact.hpp"

#include <google/protobuf/descriptor.h>

#include <unordered_map>
#include <vector>

namespace baton::actors {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

bool may_hold_content(const Descriptor* type);

// No message type contains itself, so the search ends.
const std::vector<const FieldDescriptor*>& fields_with_content(const Descriptor* type) {
  thread_local std::unordered_map<const Descriptor*, std::vector<const FieldDescriptor*>> known;
  if (const auto found = known.find(type); found != known.end()) return found->second;
  std::vector<const FieldDescriptor*> fields;
  for (int index = 0; index < type->field_count(); ++index) {
    const Descriptor* inner = type->field(index)->message_type();
    if (inner != nullptr && may_hold_content(inner)) fields.push_back(type->field(index));
  }
  return known[type] = std::move(fields);
}

bool may_hold_content(const Descriptor* type) {
  return type == msg::Content::descriptor() || !fields_with_content(type).empty();
}

}  // namespace

void redact(Message& message) {
  const Descriptor* type = message.GetDescriptor();
  if (type == msg::Content::descriptor()) return static_cast<msg::Content&>(message).clear_sealed();
  const auto& reflection = *message.GetReflection();
  for (const FieldDescriptor* field : fields_with_content(type)) {
    if (field->is_repeated()) {
      for (int index = 0; index < reflection.FieldSize(message, field); ++index) {
        redact(*reflection.MutableRepeatedMessage(&message, field, index));
      }
    } else if (reflection.HasField(message, field)) {
      redact(*reflection.MutableMessage(&message, field));
    }
  }
}

std::string serialize_redacted(const Message& message) {
  if (!may_hold_content(message.GetDescriptor())) return message.SerializeAsString();
  const std::unique_ptr<Message> copy(message.New());
  copy->CopyFrom(message);
  redact(*copy);
  return copy->SerializeAsString();
}

MessagePtr parse_message(const std::string& type, const std::string& body) {
  const Descriptor* found = google::protobuf::DescriptorPool::generated_pool()->FindMessageTypeByName(type);
  if (found == nullptr) return nullptr;
  std::shared_ptr<Message> message(
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(found)->New());
  return message->ParseFromString(body) ? message : nullptr;
}

}  // namespace baton::actors
