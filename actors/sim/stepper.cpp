#include "actors/sim/stepper.hpp"

#include "actors/protocol/payload.hpp"
#include "actors/sim/device.hpp"
#include "actors/sim/promise.hpp"

namespace baton::sim {

ModelWorker::ModelWorker(Hardware& hardware, Process& process, Outbox& outbox, Pool& pool, model::Shard shard)
    : hardware_(hardware),
      clock_(hardware.world.clock()),
      process_(process),
      outbox_(outbox),
      pool_(pool),
      shard_(shard),
      thread_(clock_, process) {}

void ModelWorker::on(const msg::WarmUp&) {
  using namespace std::chrono_literals;
  thread_.push([this] {
    thread_.work(clock_.between(20ms, 200ms), [this] {
      outbox_.send(executor(process_.id), msg::WarmedUp());
      thread_.next();
    });
  });
}

void ModelWorker::on(const msg::JoinGroup& join) {
  for (const msg::Member& member : join.members()) {
    group_.push_back(&hardware_.device_of(member.process()).model_worker());
  }
}

void ModelWorker::on(const msg::OpenSequence& open) {
  const msg::Job& job = open.job();
  take_pages(job.attempt(), open.pages(), open.handoff_from());
  for (const int page : open.state_pages()) {
    open.sources().empty() ? pool_.give_filled(page, job.attempt()) : pool_.give(page, job.attempt());
  }
  const actors::Options options = unpack_options(job.options());
  const ModelSequence sequence{
      .tokens = unpack_tokens(job.tokens()),
      .pages = {open.pages().begin(), open.pages().end()},
      .state = {open.state_pages().begin(), open.state_pages().end()},
      .seed = job.seed(),
      .stops_at_end = !options.end_tokens.empty(),
      .keys = {{options.page_secret, ToyModel::page_tokens}, options.root_key, job.keys()},
      .may_read_other_numerics = options.page_secret.find(ToyModel::other_numerics) != std::string::npos ||
                                 has_other_numerics(process_.id) ||
                                 (!open.sources().empty() && has_other_numerics(open.sources(0).process()))};
  thread_.push_quick([this, attempt = job.attempt(), sequence] { sequences_.emplace(attempt, sequence); });
}

void ModelWorker::on(const msg::StartDecode& start) {
  thread_.push_quick(
      [this, start] { add_token(sequences_.at(start.attempt()), unpack_tokens(start.token()).at(0)); });
}

void ModelWorker::on(const msg::RunStep& step) {
  for (const msg::Row& row : step.rows()) {
    take_pages(row.attempt(), row.new_pages(), row.first_position());
    for (const int page : row.restore_from()) checkpoint_uses_.push_back(pool_.lend(page, false));
    for (const int page : row.save_to()) checkpoint_uses_.push_back(pool_.lend(page, true));
  }
  thread_.push([this, step] { begin_step(step); });
}

void ModelWorker::on(const msg::CloseSequence& close) {
  pool_.close(close.attempt());
  pages_told_.erase(close.attempt());
  thread_.push_quick([this, close] { sequences_.erase(close.attempt()); });
}

// Those before the first that it writes can only have come from the cache.
void ModelWorker::take_pages(const msg::Attempt& attempt, const Pages& pages, int writes_from) {
  for (const int page : pages) {
    const bool is_shared = pages_told_[attempt]++ < writes_from / ToyModel::page_tokens;
    is_shared ? pool_.share(page, attempt) : pool_.give(page, attempt);
  }
}

std::string ModelWorker::add_token(ModelSequence& sequence, model::Token token) {
  sequence.tokens.push_back(token);
  return sequence.keys.extend(sequence.tokens);
}

void ModelWorker::begin_step(const msg::RunStep& step) {
  if (will_stick_) {
    waits_for_gpu_ = hardware_.on_gpus;
    process_.busy_threads += waits_for_gpu_ ? 1 : 0;
    return;
  }
  step_ = step;
  step_began_ = clock_.now();
  const StepTime& speed = step.rows().rbegin()->is_prompt() ? hardware_.prompt_step : hardware_.decode_step;
  Microseconds exact = speed.base;
  for (const msg::Row& row : step.rows()) exact += row.tokens() * speed.per_token;
  const auto duration = std::chrono::round<Duration>(exact);
  thread_.work(clock_.between(duration, duration * 5 / 4) + std::exchange(slowed_by_, {}),
               [this] { compute(); });
}

void ModelWorker::compute() {
  Sums share;
  for (const msg::Row& row : step_.rows()) {
    if (is_poison(row)) return hardware_.on_poison(process_);
    copy_state(row, row.restore_from(), false);
    copy_state(row, row.save_to(), true);
    advance_state(row);
    write_kv(row);
    if (row.samples()) share.push_back(read_kv(row));
  }
  if (will_overflow_) overflow(step_.rows(0));
  share.push_back(std::exchange(will_overflow_, false) ? 1 : 0);
  for (ModelWorker* rank : group_) {
    clock_.after(clock_.moment(), rank->process_,
                 [rank, step = steps_done_, share] { rank->add_share(step, share); });
  }
}

bool ModelWorker::is_poison(const msg::Row& row) const {
  const model::Token poison = row.is_prompt() ? ToyModel::poison_for_prefill : ToyModel::poison_for_decode;
  return shard_.rank == shard_.tp - 1 && sequences_.at(row.attempt()).tokens.front() == poison;
}

void ModelWorker::copy_state(const msg::Row& row, const Pages& checkpoint, bool saves) {
  for (int index = 0; index < checkpoint.size(); ++index) {
    const auto own = pool_.write(sequences_.at(row.attempt()).state.at(index), row.attempt());
    const auto kept = pool_.borrow(checkpoint[index], checkpoint_uses_.front());
    checkpoint_uses_.pop_front();
    std::ranges::copy(saves ? own : kept, (saves ? kept : own).begin());
  }
}

void ModelWorker::advance_state(const msg::Row& row) {
  const ToyModel& toy = hardware_.model;
  const model::Range heads = model::kv_heads_of(shard_, toy.query_heads, toy.kv_heads);
  const ModelSequence& sequence = sequences_.at(row.attempt());
  const auto before = std::span(sequence.tokens).first(row.first_position());
  const auto after = std::span(sequence.tokens).first(row.first_position() + row.tokens());
  for (int page = 0; page < toy.state_pages; ++page) {
    const auto cells = pool_.write(sequence.state.at(page), row.attempt());
    for (int head = heads.first; head < heads.end(); ++head) {
      demand(before.empty() || cells[head] == ToyModel::state(before, page, head),
             "the state of request {} is wrong on {}", row.attempt().request(), process_.id.name());
      cells[head] = ToyModel::state(after, page, head);
    }
  }
}

void ModelWorker::write_kv(const msg::Row& row) {
  const ToyModel& toy = hardware_.model;
  const model::Range heads = model::kv_heads_of(shard_, toy.query_heads, toy.kv_heads);
  const Cell mark = has_other_numerics(process_.id) ? ToyModel::other_bit : 0;
  ModelSequence& sequence = sequences_.at(row.attempt());
  sequence.pages.insert(sequence.pages.end(), row.new_pages().begin(), row.new_pages().end());
  for (int position = row.first_position(); position < row.first_position() + row.tokens(); ++position) {
    const auto page = pool_.write(sequence.pages.at(position / ToyModel::page_tokens), row.attempt());
    for (int head = heads.first; head < heads.end(); ++head) {
      page[position % ToyModel::page_tokens * toy.kv_heads + head] =
          ToyModel::cell(sequence.tokens.at(position), position, head) | mark;
    }
  }
}

void ModelWorker::overflow(const msg::Row& row) {
  ModelSequence& sequence = sequences_.at(row.attempt());
  sequence.has_overflowed = true;
  const int page = sequence.pages.at(row.first_position() / ToyModel::page_tokens);
  std::ranges::fill(pool_.write(page, row.attempt()), ToyModel::nan);
}

bool ModelWorker::has_other_numerics(const msg::Process& rank) const {
  return hardware_.groups_of_other_numerics.contains(group_of(rank));
}

std::uint64_t ModelWorker::read_kv(const msg::Row& row) {
  const ToyModel& toy = hardware_.model;
  const model::Range heads = model::units_of(shard_, toy.query_heads);
  const ModelSequence& sequence = sequences_.at(row.attempt());
  const int end = row.first_position() + row.tokens();
  std::uint64_t sum = 0;
  bool has_nan = false;
  Cell all_bits = 0;
  for (int first = 0; first < end; first += ToyModel::page_tokens) {
    const auto page = pool_.read(sequence.pages.at(first / ToyModel::page_tokens), row.attempt());
    for (int head = heads.first; head < heads.end(); ++head) {
      const int kv_head = toy.kv_head_of(head);
      for (int slot = 0; slot < std::min(ToyModel::page_tokens, end - first); ++slot) {
        const Cell cell = page[slot * toy.kv_heads + kv_head];
        sum += ToyModel::read(cell, first + slot, head);
        has_nan = has_nan || cell == ToyModel::nan;
        all_bits |= cell;
      }
    }
  }
  demand(sequence.has_overflowed || !has_nan, "request {} read another's NaN on {}", row.attempt().request(),
         process_.id.name());
  demand(has_nan || sequence.may_read_other_numerics || (all_bits & ToyModel::other_bit) == 0,
         "request {} hit a page of other numerics on {}", row.attempt().request(), process_.id.name());
  return sum;
}

void ModelWorker::add_share(std::uint64_t step, const Sums& share) {
  Collective& collective = collectives_[step];
  if (++collective.shares == 1) collective.sums.resize(share.size());
  demand(collective.sums.size() == share.size(), "the ranks of {} ran different steps",
         group_of(process_.id));
  for (std::size_t row = 0; row < share.size(); ++row) collective.sums[row] += share[row];
  if (collective.shares == shard_.tp) finish_step(collectives_.extract(step).mapped().sums);
}

void ModelWorker::finish_step(const Sums& sums) {
  msg::StepDone done;
  for (const msg::Row& row : step_.rows()) {
    if (!row.samples()) continue;
    ModelSequence& sequence = sequences_.at(row.attempt());
    const model::Token sampled = ToyModel::sample(sums[done.tokens_size()], sequence.seed);
    msg::Token& token = *done.add_tokens() = pack_sampled({.token = sampled}, {});
    *token.mutable_attempt() = row.attempt();
    token.set_page_key(add_token(sequence, sampled));
    token.set_is_end(sequence.stops_at_end && ToyModel::is_end(sampled));
  }
  if (sums.back() > 0) *done.add_overflowed() = step_.rows(0).attempt();
  done.set_duration((clock_.now() - step_began_).count());
  outbox_.send(executor(process_.id), std::move(done));
  steps_done_ += 1;
  thread_.next();
}

}  // namespace baton::sim
