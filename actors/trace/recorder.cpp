#include "actors/trace/recorder.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "actors/protocol.hpp"
#include "actors/trace/effects.hpp"

namespace baton::trace {

using namespace actors;

// Passes each call on to the host, and notes it.
class Recorder::Turn final : public EffectContext {
 public:
  Turn(Recorder& recorder, Context& host)
      : recorder_(recorder), host_(host), outcome_(*record_.mutable_outcome()) {}

  const msg::Record& record() const { return record_; }

  const msg::Address& self() const override { return host_.self(); }
  Time now() const override { return host_.now(); }
  const msg::Address& sender() const override { return host_.sender(); }

  std::uint64_t random() override {
    outcome_.add_randoms(host_.random());
    return *outcome_.randoms().rbegin();
  }

  void set_alarm(std::optional<Time> time) override {
    EffectContext::set_alarm(time);
    host_.set_alarm(time);
  }

  void watch(const msg::Process& process) override {
    EffectContext::watch(process);
    host_.watch(process);
  }

  void spawn(const std::string& path, std::unique_ptr<Actor> actor) override {
    EffectContext::spawn(path, nullptr);
    host_.spawn(path, std::move(actor));
  }

  void stop() override {
    EffectContext::stop();
    host_.stop();
  }

  void log(Severity severity, std::string_view line) override {
    EffectContext::log(severity, line);
    host_.log(severity, line);
  }

 private:
  void post(const msg::Address& to, MessagePtr message) override {
    host_.forward(to, message);
    note(to, *message);
  }

  void note(const msg::Address& to, const Message& message) override {
    recorder_.fill(*outcome_.add_outputs(), to, message);
  }

  Recorder& recorder_;
  Context& host_;
  msg::Record record_;
  msg::Record::Outcome& outcome_;
};

Recorder::Recorder(std::filesystem::path folder, std::int64_t limit_bytes, int processes,
                   msg::SegmentHeader header)
    : folder_(std::move(folder)),
      segment_bytes_(std::min<std::int64_t>(limit_bytes / 4 / processes, 4 << 20)),
      kept_bytes_(limit_bytes - 2 * segment_bytes_ * processes),
      header_(std::move(header)) {}

void Recorder::run_turn(Actor& actor, Context& context, const Message& message) {
  // Its surveys are large, and decide nothing.
  if (context.self() == console(context.process()).address) return actor.receive(context, message);
  keep_a_segment_open(context.now());
  actors_[context.self().path()] = &actor;

  msg::Record record;
  msg::Record::Input& input = *record.mutable_input();
  input.set_time(context.now().count());
  input.set_actor(number_of(context.self().SerializeAsString()));
  fill(*input.mutable_message(), context.sender(), message);
  append(record);

  Turn turn(*this, context);
  actor.receive(turn, message);
  append(turn.record());
  if (turn.has_stopped()) actors_.erase(context.self().path());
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
  names_.clear();

  for (const auto& [path, actor] : actors_) {
    msg::Record record;
    fill(*record.mutable_snapshot(), Ref<Accepts<>>(header_.process(), path).address, *actor->snapshot());
    append(record);
  }
  // Large snapshots are taken less often.
  if (segment_) full_at_ = segment_->size() + std::max<std::size_t>(segment_bytes_, segment_->size());
}

void Recorder::fill(msg::Posted& posted, const msg::Address& peer, const Message& message) {
  if (!segment_) return;
  posted.set_peer(number_of(peer.SerializeAsString()));
  posted.set_type(number_of(message.GetDescriptor()->full_name()));
  posted.set_body(serialize_redacted(message));
}

std::uint32_t Recorder::number_of(std::string name) {
  if (!segment_) return 0;
  const auto [entry, is_new] = names_.try_emplace(std::move(name), names_.size());
  if (is_new) {
    msg::Record record;
    record.set_name(entry->first);
    append(record);
  }
  return entry->second;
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
