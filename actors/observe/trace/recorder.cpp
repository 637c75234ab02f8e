#include "actors/observe/trace/recorder.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "actors/observe/trace/effects.hpp"
#include "actors/protocol/addresses.hpp"

namespace baton::trace {

using namespace actors;

// Passes each call on to the runtime's Context, and records it.
class Recorder::Turn final : public EffectContext {
 public:
  Turn(Recorder& recorder, Context& runtime)
      : recorder_(recorder), runtime_(runtime), outcome_(*recorder.outcome_.mutable_outcome()) {
    outcome_.Clear();
  }

  const msg::Address& self() const override { return runtime_.self(); }
  Time now() const override { return runtime_.now(); }
  const msg::Address& sender() const override { return runtime_.sender(); }

  std::uint64_t random() override {
    outcome_.add_randoms(runtime_.random());
    return *outcome_.randoms().rbegin();
  }

  void set_alarm(std::optional<Time> time) override {
    EffectContext::set_alarm(time);
    runtime_.set_alarm(time);
  }

  void watch(const msg::Process& process) override {
    EffectContext::watch(process);
    runtime_.watch(process);
  }

  void spawn(const std::string& path, std::unique_ptr<Actor> actor) override {
    EffectContext::spawn(path, nullptr);
    runtime_.spawn(path, std::move(actor));
  }

  void stop() override {
    EffectContext::stop();
    runtime_.stop();
  }

  void log(Severity severity, std::string_view line) override {
    EffectContext::log(severity, line);
    runtime_.log(severity, line);
  }

 private:
  void post(const msg::Address& to, MessagePtr message) override {
    runtime_.forward(to, message);
    note(to, *message);
  }

  void note(const msg::Address& to, const Message& message) override {
    recorder_.fill(*outcome_.add_outputs(), to, message);
  }

  Recorder& recorder_;
  Context& runtime_;
  msg::Record::Outcome& outcome_;
};

Recorder::Recorder(std::filesystem::path folder, std::int64_t limit_bytes, int processes,
                   msg::SegmentHeader header)
    : folder_(std::move(folder)),
      segment_bytes_(std::min<std::int64_t>(limit_bytes / 4 / processes, 4 << 20)),
      kept_bytes_(limit_bytes - 2 * segment_bytes_ * processes),
      header_(std::move(header)) {}

void Recorder::run_turn(Actor& actor, Context& context, const Message& message) {
  // The console actor and its relay are not recorded: their surveys are large, and affect no other actor.
  static const std::string console_path = console({}).address.path();
  if (context.self().path().starts_with(console_path)) return actor.receive(context, message);
  keep_a_segment_open(context.now());
  paths_.try_emplace(&actor, context.self().path());

  msg::Record::Input& input = *input_.mutable_input();
  input.set_time(context.now().count());
  input.set_actor(number_of(context.self()));
  fill(*input.mutable_message(), context.sender(), message);
  append(input_);

  Turn turn(*this, context);
  actor.receive(turn, message);
  append(outcome_);
  if (turn.has_stopped()) paths_.erase(&actor);
}

void Recorder::keep_a_segment_open(Time now) {
  if (segment_ ? segment_->size() < full_at_ : now < next_try_) return;
  next_try_ = now + std::chrono::seconds(10);
  try {
    if (segment_) segment_->finish();
    segment_.reset();
    begin_segment(now);
  } catch (const std::system_error& error) {
    give_up(error);
  }
}

void Recorder::begin_segment(Time now) {
  const auto wall_time =
      std::chrono::duration_cast<Duration>(std::chrono::system_clock::now().time_since_epoch());
  if (header_.index() == 0) header_.set_origin((wall_time - now).count());
  header_.set_begins_at(now.count());
  std::string process = header_.process().name();
  std::ranges::replace(process, '/', '.');
  const std::string name = fmt::format("{}-{}-{}{}", header_.origin() + now.count(), process,
                                       header_.process().counter(), segment_extension);
  std::filesystem::create_directories(folder_);
  trim_segments(folder_, kept_bytes_);
  segment_.emplace(folder_ / name, header_);
  header_.set_index(header_.index() + 1);
  addresses_.clear();
  types_.clear();

  for (const auto& [actor, path] : paths_) {
    msg::Record record;
    fill(*record.mutable_snapshot(), Ref<Accepts<>>(header_.process(), path).address, *actor->snapshot());
    append(record);
  }
  // If the snapshots are large, the segment is made longer, so that they are taken less often.
  if (segment_) full_at_ = segment_->size() + std::max<std::size_t>(segment_bytes_, segment_->size());
}

void Recorder::fill(msg::Posted& posted, const msg::Address& peer, const Message& message) {
  if (!segment_) return;
  posted.set_peer(number_of(peer));
  posted.set_type(number_of_type(message));
  serialize_redacted(message, *posted.mutable_body());
}

std::uint32_t Recorder::number_of(const msg::Address& address) {
  if (!segment_) return 0;
  const auto number_by = [&](const std::string& key) {
    if (const auto known = addresses_.find(key); known != addresses_.end()) return known->second;
    return addresses_.emplace(key, add_name(address.SerializeAsString())).first->second;
  };
  return address.process() == header_.process() ? number_by(address.path())
                                                : number_by(address.SerializeAsString());
}

std::uint32_t Recorder::number_of_type(const Message& message) {
  const std::type_info* type = &typeid(message);
  if (const auto known = types_.find(type); known != types_.end()) return known->second;
  return types_.emplace(type, add_name(message.GetTypeName())).first->second;
}

std::uint32_t Recorder::add_name(std::string name) {
  msg::Record record;
  record.set_name(std::move(name));
  append(record);
  return addresses_.size() + types_.size();
}

void Recorder::append(const msg::Record& record) {
  try {
    if (segment_) segment_->append(record);
  } catch (const std::system_error& error) {
    give_up(error);
  }
}

void Recorder::give_up(const std::exception& error) {
  segment_.reset();
  if (std::exchange(has_failed_, true)) return;
  spdlog::warn("the trace has a gap, since {} cannot be written: {}", folder_.string(), error.what());
}

}  // namespace baton::trace
