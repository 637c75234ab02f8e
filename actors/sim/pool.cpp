#include "actors/sim/pool.hpp"

#include "actors/sim/promise.hpp"

namespace baton::sim {

Pool::Pool(std::string rank, int pages, int kv_heads)
    : rank_(std::move(rank)), kv_heads_(kv_heads), pages_(pages) {}

// The page is wiped, or what an earlier attempt of the same request left could hide a lost hand-off.
void Pool::give(int page, const msg::Attempt& attempt) {
  Page& given = pages_.at(page);
  demand(!given.is_open, "page {} of {} was given to request {} while request {} held it", page, rank_,
         attempt.request(), given.owner.request());
  given.owner = attempt;
  given.is_open = true;
  given.cells.assign(static_cast<std::size_t>(ToyModel::page_tokens) * kv_heads_, 0);
}

void Pool::close(const msg::Attempt& attempt) {
  for (Page& page : pages_) page.is_open = page.is_open && page.owner != attempt;
}

std::span<Cell> Pool::cells(int page, const msg::Attempt& attempt) {
  Page& touched = pages_.at(page);
  demand(touched.owner == attempt, "request {} touched page {} of {} after it was given to request {}",
         attempt.request(), page, rank_, touched.owner.request());
  return touched.cells;
}

}  // namespace baton::sim
