#include "actors/executor/stepper.hpp"

#include <cassert>
#include <thread>

namespace baton::actors {

Stepper::Stepper(Outbox& outbox, model::Runner& runner, TimedCollective* collective, PageHasher hasher)
    : outbox_(outbox), runner_(runner), collective_(collective), hasher_(std::move(hasher)) {}

void Stepper::on(const msg::JoinGroup& join) {
  if (collective_ == nullptr) return;
  std::vector<std::string> addresses;
  for (const msg::Member& member : join.members()) addresses.push_back(member.collective_address());
  collective_->connect(addresses);
}

void Stepper::on(const msg::OpenSequence& open) {
  const Options options = unseal_options(open.job().options());
  sequences_[open.job().attempt()] =
      std::make_shared<Sequence>(Sequence{.tokens = unseal_tokens(open.job().tokens()),
                                          .pages = {open.pages().begin(), open.pages().end()},
                                          .state = {open.state_pages().begin(), open.state_pages().end()},
                                          .options = options,
                                          .seed = open.job().seed(),
                                          .keys = {options.root_key, open.job().keys()}});
}

void Stepper::on(const msg::StartDecode& start) {
  Sequence& sequence = *sequences_.at(start.attempt());
  sequence.tokens.push_back(unseal_tokens(start.token()).at(0));
  sequence.keys.extend(hasher_, sequence.tokens);
}

void Stepper::on(const msg::RunStep& step) {
  for (report_finished_steps(); !runner_.has_room(); report_finished_steps()) {
    std::this_thread::sleep_for(poll_interval);
  }
  if (running_.empty()) oldest_began_ = Clock::now();
  std::vector<model::Row> rows;
  for (const msg::Row& planned : step.rows()) rows.push_back(row_for(planned));
  runner_.start(rows);

  auto& [done, draws] = running_.emplace_back();
  for (const msg::Row& planned : step.rows()) {
    planned.is_prompt() ? done.set_prompt_tokens(done.prompt_tokens() + planned.tokens())
                        : done.set_decode_tokens(done.decode_tokens() + 1);
    if (!planned.draws()) continue;
    const std::shared_ptr<Sequence>& sequence = sequences_.at(planned.attempt());
    sequence->tokens.push_back(model::pending_token(static_cast<int>(draws.size())));
    draws.push_back({planned.attempt(), sequence, sequence->tokens.size() - 1});
  }
  report_finished_steps();
}

void Stepper::report_finished_steps() {
  while (const auto drawn = runner_.try_finish()) {
    msg::StepDone done = std::move(running_.front().done);
    for (const Draw& draw : running_.front().draws) {
      const model::SampledToken& sampled = drawn->at(done.tokens_size());
      draw.sequence->tokens[draw.position] = sampled.token;
      msg::Token& token = *done.add_tokens() = seal_drawn(sampled, draw.sequence->options);
      *token.mutable_attempt() = draw.attempt;
      token.set_page_key(
          draw.sequence->keys.extend(hasher_, std::span(draw.sequence->tokens).first(draw.position + 1)));
    }
    running_.pop_front();
    const Clock::time_point began = std::exchange(oldest_began_, Clock::now());
    done.set_duration((oldest_began_ - began) / std::chrono::microseconds(1));
    if (collective_ != nullptr)
      done.set_waited(collective_->take_waiting_time() / std::chrono::microseconds(1));
    outbox_.send(executor(outbox_.process()), std::move(done));
  }
}

void Stepper::on(const msg::CloseSequence& close) {
  sequences_.erase(close.attempt());
}

model::Row Stepper::row_for(const msg::Row& planned) {
  Sequence& sequence = *sequences_.at(planned.attempt());
  assert(planned.first_position() + planned.tokens() <= std::ssize(sequence.tokens));
  sequence.pages.insert(sequence.pages.end(), planned.new_pages().begin(), planned.new_pages().end());
  return {.tokens = std::span(sequence.tokens).subspan(planned.first_position(), planned.tokens()),
          .first_position = planned.first_position(),
          .pages = sequence.pages,
          .sampling = planned.draws() ? &sequence.options.sampling : nullptr,
          .seed = sequence.seed,
          .state = sequence.state,
          .restore_from = std::span(planned.restore_from().data(), planned.restore_from_size()),
          .save_to = std::span(planned.save_to().data(), planned.save_to_size())};
}

}  // namespace baton::actors
