#include "actors/sim/pool.hpp"

#include <algorithm>

#include "actors/sim/promise.hpp"

namespace baton::sim {
namespace {

std::string name_of(const msg::Attempt& attempt) {
  return fmt::format("attempt {} of request {}", attempt.number(), attempt.request());
}

}  // namespace

Pool::Pool(std::string rank, int pages, int kv_heads)
    : rank_(std::move(rank)), kv_heads_(kv_heads), pages_(pages) {}

void Pool::give(int page, const msg::Attempt& attempt) {
  reuse(page, "another attempt").writer = attempt;
  share(page, attempt);
}

void Pool::give_filled(int page, const msg::Attempt& attempt) {
  const std::vector<Cell> cells = pages_.at(page).cells;
  give(page, attempt);
  if (!cells.empty()) pages_[page].cells = cells;
  std::ranges::replace(pages_[page].cells, ToyModel::nan, 0);  // What its last holder left does no harm.
}

void Pool::share(int page, const msg::Attempt& attempt) {
  pages_.at(page).readers.insert(attempt);
  pages_.at(page).open.insert(attempt);
  held_[attempt].push_back(page);
}

void Pool::close(const msg::Attempt& attempt) {
  for (const int page : held_[attempt]) pages_[page].open.erase(attempt);
  held_.erase(attempt);
}

void Pool::lend(int page, Borrower borrower, bool will_be_written) {
  loans_[borrower].push_back(will_be_written ? reuse(page, "a fetch").use : pages_.at(page).use);
}

std::span<const Cell> Pool::read(int page, const msg::Attempt& attempt) {
  if (pages_.at(page).writer == attempt || pages_[page].readers.contains(attempt)) return pages_[page].cells;
  throw BrokenPromise(
      fmt::format("{} touched page {} of {} after it was reused", name_of(attempt), page, rank_));
}

std::span<Cell> Pool::write(int page, const msg::Attempt& attempt) {
  read(page, attempt);
  if (pages_[page].writer == attempt) return pages_[page].cells;
  throw BrokenPromise(
      fmt::format("{} wrote page {} of {}, which it only shares", name_of(attempt), page, rank_));
}

std::span<Cell> Pool::borrow(int page, Borrower borrower) {
  std::deque<std::uint64_t>& loans = loans_[borrower];
  demand(!loans.empty(), "a copy touched page {} of {} unasked", page, rank_);
  const std::uint64_t use = loans.front();
  loans.pop_front();
  demand(pages_.at(page).use == use, "a copy touched page {} of {} after it was reused", page, rank_);
  return pages_[page].cells;
}

// The page is wiped, or what an earlier attempt of the same request left could hide a lost hand-off.
void Pool::demand_kind(int page, bool is_state) const {
  demand(pages_.at(page).is_state.value_or(is_state) == is_state, "{} mixed up KV and state in page {}",
         rank_, page);
}

Pool::Page& Pool::reuse(int page, const std::string& taker) {
  pages_.at(page).is_state.reset();
  Page& reused = pages_.at(page);
  if (!reused.open.empty()) {
    throw BrokenPromise(fmt::format("page {} of {} was given to {} while {} held it", page, rank_, taker,
                                    name_of(*reused.open.begin())));
  }
  reused = {.use = reused.use + 1,
            .cells = std::vector<Cell>(std::size_t{ToyModel::page_tokens} * kv_heads_)};
  return reused;
}

}  // namespace baton::sim
