#include "actors/sim/pool.hpp"

#include "actors/sim/promise.hpp"

namespace baton::sim {
namespace {

std::string name_of(const msg::Attempt& attempt) {
  return fmt::format("attempt {} of request {}", attempt.number(), attempt.request());
}

}  // namespace

Pool::Pool(std::string rank, int pages, int kv_heads)
    : rank_(std::move(rank)), kv_heads_(kv_heads), pages_(pages) {}

// The page is wiped, or what an earlier attempt of the same request left could hide a lost hand-off.
void Pool::give(int page, const msg::Attempt& attempt) {
  Page& given = pages_.at(page);
  demand(!given.is_open, "page {} of {} was given to {} while {} held it", page, rank_, name_of(attempt),
         name_of(given.owner));
  given.owner = attempt;
  given.is_open = true;
  given.cells.assign(static_cast<std::size_t>(ToyModel::page_tokens) * kv_heads_, 0);
}

void Pool::close(const msg::Attempt& attempt) {
  for (Page& page : pages_) page.is_open = page.is_open && page.owner != attempt;
}

std::span<Cell> Pool::cells(int page, const msg::Attempt& attempt) {
  Page& touched = pages_.at(page);
  if (touched.owner == attempt) return touched.cells;
  throw BrokenPromise(fmt::format("{} touched page {} of {} after it was given to {}", name_of(attempt), page,
                                  rank_, name_of(touched.owner)));
}

}  // namespace baton::sim
