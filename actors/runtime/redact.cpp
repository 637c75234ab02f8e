#include "actors/runtime/redact.hpp"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <utility>
#include <vector>

namespace baton::actors {
namespace {

using google::protobuf::Descriptor;
using Wire = google::protobuf::internal::WireFormatLite;

// Which fields of a message type may hold a msg::Content, at any depth.
struct Hiding {
  bool is_content = false;
  // By field number, up to the last field that may hold content. Null for a field that cannot.
  std::vector<const Hiding*> fields;

  bool has_content() const { return is_content || !fields.empty(); }
};

// No message type contains itself, so the search ends.
const Hiding& hiding_in(const Descriptor* type) {
  thread_local std::unordered_map<const Descriptor*, Hiding> known;
  if (const auto found = known.find(type); found != known.end()) return found->second;
  Hiding hiding{.is_content = type == msg::Content::descriptor()};
  for (int index = 0; index < type->field_count(); ++index) {
    const Descriptor* inner = type->field(index)->message_type();
    if (inner == nullptr || !hiding_in(inner).has_content()) continue;
    const std::size_t number = type->field(index)->number();
    hiding.fields.resize(std::max(hiding.fields.size(), number + 1));
    hiding.fields[number] = &hiding_in(inner);
  }
  return known[type] = std::move(hiding);
}

std::uint64_t read_varint(const std::uint8_t*& wire) {
  std::uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    value |= std::uint64_t{*wire & 0x7fU} << shift;
    if (*wire++ < 0x80) return value;
  }
}

// Advances `wire` past a varint value, or past the length prefix of a value. Returns how many bytes of the
// value are still ahead.
std::size_t read_head(std::uint64_t tag, const std::uint8_t*& wire) {
  const Wire::WireType type = Wire::GetTagWireType(tag);
  if (type == Wire::WIRETYPE_FIXED32) return 4;
  if (type == Wire::WIRETYPE_FIXED64) return 8;
  const std::uint64_t number = read_varint(wire);
  return type == Wire::WIRETYPE_VARINT ? 0 : number;
}

std::uint8_t* move_down(const std::uint8_t* from, std::size_t bytes, std::uint8_t* to) {
  if (to != from) std::memmove(to, from, bytes);
  return to + bytes;
}

// Copies a message that was just serialized, without its content, and returns the end of the copy. The copy
// never gets ahead of its source, so both may be in the same buffer.
std::uint8_t* redact(const Hiding& hiding, const std::uint8_t* wire, const std::uint8_t* end,
                     std::uint8_t* out) {
  using google::protobuf::io::CodedOutputStream;
  while (wire < end) {
    const std::uint8_t* const field = wire;
    const std::uint64_t tag = read_varint(wire);
    const std::size_t length = read_head(tag, wire);
    const std::uint8_t* const value = std::exchange(wire, wire + length);
    const std::size_t number = Wire::GetTagFieldNumber(tag);
    if (number < hiding.fields.size() && hiding.fields[number] != nullptr) {
      std::uint8_t* const inner = out + (value - field);
      const std::size_t kept = redact(*hiding.fields[number], value, wire, inner) - inner;
      out = CodedOutputStream::WriteVarint32ToArray(kept, CodedOutputStream::WriteTagToArray(tag, out));
      out = move_down(inner, kept, out);
    } else if (!hiding.is_content || number != msg::Content::kOpaqueFieldNumber) {
      out = move_down(field, wire - field, out);
    }
  }
  return out;
}

}  // namespace

// The recorder calls this for every message. Cutting content out of the serialized bytes is several times
// faster than copying the message and clearing its fields.
void serialize_redacted(const Message& message, std::string& bytes) {
  message.SerializeToString(&bytes);
  const Hiding& hiding = hiding_in(message.GetDescriptor());
  if (!hiding.has_content()) return;
  auto* const start = reinterpret_cast<std::uint8_t*>(bytes.data());
  bytes.resize(redact(hiding, start, start + bytes.size(), start) - start);
}

std::string serialize_redacted(const Message& message) {
  std::string bytes;
  serialize_redacted(message, bytes);
  return bytes;
}

MessagePtr parse_message(const std::string& type, const std::string& body) {
  const Descriptor* found = google::protobuf::DescriptorPool::generated_pool()->FindMessageTypeByName(type);
  if (found == nullptr) return nullptr;
  std::shared_ptr<Message> message(
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(found)->New());
  return message->ParseFromString(body) ? message : nullptr;
}

}  // namespace baton::actors
