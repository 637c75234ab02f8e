#include "actors/sim/fake_model.hpp"

#include "actors/protocol/payload.hpp"
#include "actors/sim/device.hpp"
#include "actors/sim/promise.hpp"

namespace baton::sim {

FakeModel::FakeModel(Hardware& hardware, Process& process, Pool& pool, model::Shard shard, Thread& thread,
                     Action on_finish)
    : hardware_(hardware),
      clock_(hardware.world.clock()),
      process_(process),
      pool_(pool),
      shard_(shard),
      layout_(hardware.model.layout()),
      drafter_(hardware.model),
      thread_(thread),
      on_finish_(std::move(on_finish)) {}

void FakeModel::note_open(const msg::OpenSequence& open) {
  const std::string secret = unpack_options(open.job().options()).page_secret;
  requests_[open.job().attempt()] = {
      .first_token = unpack_tokens(open.job().tokens()).front(),
      .may_read_other_numerics = secret.find(ToyModel::other_numerics) != std::string::npos ||
                                 has_other_numerics(process_.id) ||
                                 (!open.sources().empty() && has_other_numerics(open.sources(0).process()))};
}

void FakeModel::connect(const Members& members) {
  if (!group_.empty()) return;
  for (const msg::Member& member : members) group_.push_back(&hardware_.device_of(member.process()).model());
}

void FakeModel::start(std::span<const model::Row> rows) {
  StepTerms work = work_of(*order_);
  for (int index = 0; index < std::ssize(rows); ++index) {
    const model::Row& row = rows[index];
    work.decode_tokens += row.drafts;
    demand(
        row.state.empty() || row.first_position % ToyModel::page_tokens + row.drafts < ToyModel::page_tokens,
        "{} has drafts past the edge of a page, in a model with state", process_.id.name());
    const msg::Row& planned = order_->rows(index);
    rows_.push_back({row, {row.tokens.begin(), row.tokens.end()}, planned.attempt(), planned.is_prompt()});
  }
  if (will_stick_) {
    waits_for_gpu_ = hardware_.on_gpus;
    process_.busy_threads += waits_for_gpu_ ? 1 : 0;
    return;
  }
  const auto duration =
      std::chrono::round<Duration>(std::chrono::duration<double>(hardware_.step_cost.seconds_for(work)));
  thread_.work(clock_.between(duration, duration * 5 / 4) + std::exchange(slowed_by_, {}),
               [this] { compute(); });
}

void FakeModel::compute() {
  Sums share;
  for (const AttemptRow& row : rows_) {
    if (is_poison(row)) return hardware_.on_poison(process_);
    copy_state(row, row.restore_from, false);
    copy_state(row, row.save_to, true);
    write_kv(row);
    check_next_tokens(row);
    advance_state(row, row.drafts > 0 ? 0 : static_cast<int>(row.own_tokens.size()));
    for (int later = row.drafts; row.sampling != nullptr && later >= 0; --later)
      share.push_back(read_kv(row, row.end_position() - later));
  }
  if (will_overflow_) overflow(rows_.front());
  share.push_back(std::exchange(will_overflow_, false) ? 1 : 0);
  for (FakeModel* rank : group_) {
    clock_.after(clock_.moment(), rank->process_,
                 [rank, step = steps_done_, share] { rank->add_share(step, share); });
  }
}

bool FakeModel::is_poison(const AttemptRow& row) const {
  const model::Token poison = row.is_prompt ? ToyModel::poison_for_prefill : ToyModel::poison_for_decode;
  return shard_.rank == shard_.tp - 1 && requests_.at(row.attempt).first_token == poison;
}

void FakeModel::copy_state(const AttemptRow& row, std::span<const std::int32_t> checkpoint, bool saves) {
  for (std::size_t index = 0; index < checkpoint.size(); ++index) {
    const auto own = pool_.write(row.state[index], row.attempt);
    const auto kept = pool_.borrow(checkpoint[index], Pool::Borrower::step);
    if (saves) pool_.note_kind(checkpoint[index], true);
    std::ranges::copy(saves ? own : kept, (saves ? kept : own).begin());
  }
}

void FakeModel::write_kv(const AttemptRow& row) {
  const ToyModel& toy = hardware_.model;
  demand(std::ssize(row.pages) * ToyModel::page_tokens >= row.end_position(),
         "request {} has too few pages on {}", row.attempt.request(), process_.id.name());
  const model::Range heads = model::kv_heads_of(shard_, toy.query_heads, toy.kv_heads);
  const Cell mark = has_other_numerics(process_.id) ? ToyModel::other_bit : 0;
  for (int position = row.first_position; position < row.end_position(); ++position) {
    pool_.note_kind(row.pages[position / ToyModel::page_tokens], false);
    const auto page = pool_.write(row.pages[position / ToyModel::page_tokens], row.attempt);
    for (int head = heads.first; head < heads.end(); ++head) {
      page[toy.index_of(position, head)] =
          ToyModel::cell(row.own_tokens[position - row.first_position], position, head) | mark;
    }
  }
}

void FakeModel::keep(std::span<const int> kept) {
  for (std::size_t index = 0; index < rows_.size(); ++index) {
    if (rows_[index].drafts > 0) advance_state(rows_[index], kept[index]);
  }
  rows_.clear();
}

void FakeModel::advance_state(const AttemptRow& row, int tokens) {
  const ToyModel& toy = hardware_.model;
  const model::Range heads = model::kv_heads_of(shard_, toy.query_heads, toy.kv_heads);
  const bool has_state = row.first_position > 0 && !requests_.at(row.attempt).has_overflowed;
  for (int page = 0; page < toy.state_pages; ++page) {
    const auto cells = pool_.write(row.state[page], row.attempt);
    pool_.demand_kind(row.state[page], true);
    for (int head = heads.first; head < heads.end(); ++head) {
      demand(!has_state || cells[head] == state_at(row, row.first_position, page, head),
             "the state of request {} is wrong on {}", row.attempt.request(), process_.id.name());
      cells[head] = state_at(row, row.first_position + tokens, page, head);
    }
  }
}

// The toy model's state is a hash of all the KV before that position.
Cell FakeModel::state_at(const AttemptRow& row, int position, int state_page, int head) {
  Cell state = state_page;
  for (int first = 0; first < position; first += ToyModel::page_tokens) {
    const auto page = pool_.read(row.pages[first / ToyModel::page_tokens], row.attempt);
    pool_.demand_kind(row.pages[first / ToyModel::page_tokens], false);
    for (int at = first; at < std::min(position, first + ToyModel::page_tokens); ++at) {
      state = ToyModel::next_state(state, page[hardware_.model.index_of(at, head)]);
    }
  }
  return state;
}

// In a row with drafts, only the row's own cells get NaNs. That is not the request's overflow, and may leave
// no trace.
void FakeModel::overflow(const AttemptRow& row) {
  const ToyModel& toy = hardware_.model;
  const auto cells = pool_.write(row.pages[row.first_position / ToyModel::page_tokens], row.attempt);
  if (row.drafts > 0) {
    const model::Range heads = model::kv_heads_of(shard_, toy.query_heads, toy.kv_heads);
    std::ranges::fill(cells.subspan(toy.index_of(row.first_position, heads.first), heads.count),
                      ToyModel::nan);
  } else {
    requests_.at(row.attempt).has_overflowed = true;
    std::ranges::fill(cells, ToyModel::nan);
  }
}

bool FakeModel::has_other_numerics(const msg::Process& rank) const {
  return hardware_.groups_of_other_numerics.contains(group_of(rank));
}

std::uint64_t FakeModel::read_kv(const AttemptRow& row, int end) {
  const ToyModel& toy = hardware_.model;
  const model::Range heads = model::units_of(shard_, toy.query_heads);
  std::uint64_t sum = 0;
  bool has_nan = false;
  Cell all_bits = 0;
  for (int first = 0; first < end; first += ToyModel::page_tokens) {
    const auto page = pool_.read(row.pages[first / ToyModel::page_tokens], row.attempt);
    for (int head = heads.first; head < heads.end(); ++head) {
      const int kv_head = toy.kv_head_of(head);
      for (int position = first; position < std::min(end, first + ToyModel::page_tokens); ++position) {
        const Cell cell = page[toy.index_of(position, kv_head)];
        sum += ToyModel::read(cell, position, head);
        has_nan = has_nan || cell == ToyModel::nan;
        all_bits |= cell;
      }
    }
  }
  const Request& request = requests_.at(row.attempt);
  demand(request.has_overflowed || !has_nan, "request {} read another's NaN on {}", row.attempt.request(),
         process_.id.name());
  demand(has_nan || request.may_read_other_numerics || (all_bits & ToyModel::other_bit) == 0,
         "request {} hit a page of other numerics on {}", row.attempt.request(), process_.id.name());
  return sum;
}

// Each sampled token follows one of the row's last tokens.
void FakeModel::mark_next_tokens(const AttemptRow& row, std::span<const model::SampledToken> sampled) {
  const ToyModel& toy = hardware_.model;
  std::vector next(row.own_tokens.begin() + 1, row.own_tokens.end() - row.drafts);
  for (const model::SampledToken& each : sampled) next.push_back(each.token);
  if (sampled.empty()) next.push_back(row.next_token);
  for (int position = row.first_position; position < row.end_position(); ++position) {
    const auto page = pool_.write(row.pages[position / ToyModel::page_tokens], row.attempt);
    const bool is_odd = ToyModel::cell(next[position - row.first_position], position + 1, 0) % 2 == 1;
    for (Cell& cell : page.subspan(toy.index_of(position, 0), toy.kv_heads))
      cell |= is_odd ? ToyModel::next_bit : 0;
  }
}

// Only the last cell before the row can have come from another request's page and be followed by one of its
// own.
void FakeModel::check_next_tokens(const AttemptRow& row) {
  const ToyModel& toy = hardware_.model;
  const model::Range heads = model::kv_heads_of(shard_, toy.query_heads, toy.kv_heads);
  const int before = row.first_position - 1;
  if (!toy.reads_next_token || before < 0 || heads.count == 0 || requests_.at(row.attempt).has_overflowed)
    return;
  const Cell cell =
      pool_.read(row.pages[before / ToyModel::page_tokens], row.attempt)[toy.index_of(before, heads.first)];
  demand(((cell & ToyModel::next_bit) != 0) ==
             (ToyModel::cell(row.own_tokens.front(), row.first_position, 0) % 2 == 1),
         "request {} has a head's KV for another next token on {}", row.attempt.request(),
         process_.id.name());
}

void FakeModel::add_share(std::uint64_t step, const Sums& share) {
  AllReduce& reduce = all_reduces_[step];
  if (++reduce.shares == 1) reduce.sums.resize(share.size());
  demand(reduce.sums.size() == share.size(), "the ranks of {} ran different steps", group_of(process_.id));
  for (std::size_t row = 0; row < share.size(); ++row) reduce.sums[row] += share[row];
  if (reduce.shares == shard_.tp) finish_step(all_reduces_.extract(step).mapped().sums);
}

void FakeModel::finish_step(const Sums& sums) {
  std::vector<model::SampledToken>& tokens = finished_.emplace();
  const bool is_wrong = hardware_.miscomputing_groups.contains(group_of(process_.id));
  for (const AttemptRow& row : rows_) {
    const std::size_t first = tokens.size();
    for (int index = 0; row.sampling != nullptr && index <= row.drafts; ++index)
      tokens.push_back(
          {.token = ToyModel::sample(sums[tokens.size()], row.seed), .logprob = is_wrong ? -1.0F : 0.0F});
    if (hardware_.model.reads_next_token) mark_next_tokens(row, std::span(tokens).subspan(first));
  }
  overflowed_rows_ = sums.back() > 0 ? std::vector{0} : std::vector<int>();
  if (std::ranges::count(rows_, 0, &model::Row::drafts) == std::ssize(rows_)) rows_.clear();
  steps_done_ += 1;
  on_finish_();
}

}  // namespace baton::sim
