#include "actors/executor/stepper.hpp"

#include <cassert>
#include <chrono>

namespace baton::actors {

Stepper::Stepper(Outbox& outbox, model::Runner& runner, kernels::UcxCollective* collective)
    : outbox_(outbox), runner_(runner), collective_(collective) {}

void Stepper::on(const msg::JoinGroup& join) {
  if (collective_ == nullptr) return;
  std::vector<std::string> addresses;
  for (const msg::Member& member : join.members()) addresses.push_back(member.collective_address());
  collective_->connect(addresses);
}

void Stepper::on(const msg::OpenSequence& open) {
  sequences_[open.job().attempt()] = {.tokens = unseal_tokens(open.job().tokens()),
                                      .pages = {open.pages().begin(), open.pages().end()},
                                      .options = unseal_options(open.job().options()),
                                      .seed = open.job().seed()};
}

void Stepper::on(const msg::StartDecode& start) {
  sequences_.at(start.attempt()).tokens.push_back(unseal_tokens(start.token()).at(0));
}

void Stepper::on(const msg::RunStep& step) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<model::Row> rows;
  for (const msg::Row& planned : step.rows()) rows.push_back(row_for(planned));
  const std::vector<model::SampledToken> drawn = runner_.run(rows);

  msg::StepDone done;
  for (const msg::Row& planned : step.rows()) {
    if (!planned.draws()) continue;
    Sequence& sequence = sequences_.at(planned.attempt());
    const model::SampledToken& sampled = drawn.at(done.tokens_size());
    sequence.tokens.push_back(sampled.token);
    msg::Token& token = *done.add_tokens() = seal_drawn(sampled, sequence.options);
    *token.mutable_attempt() = planned.attempt();
  }
  done.set_duration((std::chrono::steady_clock::now() - start) / std::chrono::microseconds(1));
  outbox_.send(executor(outbox_.process()), std::move(done));
}

void Stepper::on(const msg::CloseSequence& close) {
  sequences_.erase(close.attempt());
}

model::Row Stepper::row_for(const msg::Row& planned) {
  Sequence& sequence = sequences_.at(planned.attempt());
  assert(planned.first_position() + planned.tokens() <= std::ssize(sequence.tokens));
  sequence.pages.insert(sequence.pages.end(), planned.new_pages().begin(), planned.new_pages().end());
  return {.tokens = std::span(sequence.tokens).subspan(planned.first_position(), planned.tokens()),
          .first_position = planned.first_position(),
          .pages = sequence.pages,
          .sampling = planned.draws() ? &sequence.options.sampling : nullptr,
          .seed = sequence.seed};
}

}  // namespace baton::actors
