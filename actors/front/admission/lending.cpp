#include "actors/front/admission/lending.hpp"

#include <algorithm>

#include "actors/front/admission/forecast.hpp"
#include "actors/protocol/reservation.hpp"

namespace baton::actors {
namespace {

// Lending stops before decode's slots or pages are this full, so that prefill's own requests find capacity.
constexpr double fullest = 0.8;
// A lent step must have this share of its time left for prompts, or the streams would be slowed for little.
constexpr double least_lent_share = 0.2;
// Enough to keep a lender busy between arrivals. More would only hold its slots and pages.
constexpr int most_lent_prompts = 4;
// The cost of a prompt that is this many times as long as any so far is too uncertain to slow it down.
constexpr int most_extrapolation = 8;

// A decode group, as it would run while it lends.
class Lender {
 public:
  // `prefill` is the option on the prefill group whose measurements stand in for those that the lender lacks.
  Lender(const Option& option, const Option& prefill, const LendingTerms& terms)
      : option_(option),
        group_(*option.group),
        prefill_(prefill),
        terms_(terms),
        step_seconds_(lent_step_seconds(group_.load->cost(), terms.max_token_gap)),
        share_(step_seconds_ > 0 ? 1 - group_.load->cost().step() / step_seconds_ : 0) {}

  // The time to the request's first token, if the group can lend to it. `prefill_rate` is how many such
  // requests a second the prefill groups send to one decode group.
  std::optional<double> first_token_seconds(double prefill_rate) const {
    const Need& need = option_.need;
    if (share_ < least_lent_share ||
        pages_at_end(group_.shape(), need.prompt_tokens, need.max_new_tokens) > group_.shape().pages())
      return std::nullopt;
    if (need.prompt_tokens / most_extrapolation > prefill_.group->load->cost().measured_to())
      return std::nullopt;
    double backlog = 0;
    int prompts = 0;
    for (const msg::SequenceLoad* sequence : group_.sequences) {
      backlog += seconds_for(sequence->prompt_left(), sequence->prompt_tokens());
      prompts += sequence->prompt_left() > 0 ? 1 : 0;
    }
    const double own = seconds_for(need.prefill_tokens(), need.prompt_tokens);
    const double delay = backlog + std::max(own - prefill_.prefill_seconds(), 0.0);
    if (prompts >= most_lent_prompts || backlog > in_seconds(terms_.allowed_wait) ||
        delay > in_seconds(terms_.allowed_delay))
      return std::nullopt;
    if (!holds_its_streams() || !holds_streams_like_this(prefill_rate + 1 / own)) return std::nullopt;
    return backlog + own;
  }

 private:
  double seconds_for(int tokens, int end) const {
    const msg::PrefillCost& own = group_.load->cost();
    const double on_prefill = own.token() > 0 ? token_seconds(prefill_.group->load->cost(), tokens, end)
                                              : prefill_.group->seconds_for(tokens, end);
    return std::max(std::max(token_seconds(own, tokens, end), on_prefill) / share_,
                    group_.seconds_for(tokens, end));
  }

  // With slower steps each stream stays longer, and so more of them run at once. A step with a
  // prompt has no drafts.
  bool holds_its_streams() const {
    const double step_now = std::max(group_.load->step_seconds(), group_.load->cost().step()) /
                            std::max(group_.load->tokens_per_step(), 1.0);
    const double growth = step_now > 0 ? std::max(step_seconds_ / step_now - 1, 0.0) : 0;
    double slots = static_cast<double>(group_.sequences.size()) + 1;
    double pages = group_.shape().pages() - group_.free_pages + option_.pages();
    for (const msg::SequenceLoad* sequence : group_.sequences) {
      if (!sequence->is_decoding()) continue;
      slots += growth;
      pages += growth * sequence->pages() * leased_share_;
    }
    return fits(slots, pages);
  }

  // The streams of today lag behind the arrivals. So this also asks what would run if such requests kept
  // coming.
  bool holds_streams_like_this(double requests_a_second) const {
    const Need& need = option_.need;
    const double streams =
        requests_a_second * step_seconds_ *
        (expected_answer(need.max_new_tokens, need.runs_to_limit, terms_.typical_answer) - 1);
    return fits(streams, streams * option_.pages());
  }

  bool fits(double slots, double pages) const {
    return slots <= fullest * group_.shape().max_sequences() && pages <= fullest * group_.shape().pages();
  }

  // Sequences with a common prefix each count its pages, which the pool holds once.
  double share_of_pages_leased() const {
    double counted = 1;
    for (const msg::SequenceLoad* sequence : group_.sequences) counted += sequence->pages();
    return std::min((group_.shape().pages() - group_.free_pages) / counted, 1.0);
  }

  const Option& option_;
  const Capacity& group_;
  const Option& prefill_;
  const LendingTerms& terms_;
  double step_seconds_;
  double share_;  // Of a step, for prompts.
  double leased_share_ = share_of_pages_leased();
};

// The option on the fastest prefill group with these numerics that has measured its cost, or null.
const Option* fastest_prefill(std::span<const Option> options, const std::string& numerics_id) {
  const Option* fastest = nullptr;
  for (const Option& option : options) {
    const msg::GroupShape& shape = option.group->shape();
    if (shape.role() != msg::ROLE_PREFILL || shape.numerics_id() != numerics_id ||
        option.prefill_seconds() == 0)
      continue;
    if (fastest == nullptr || option.prefill_seconds() < fastest->prefill_seconds()) fastest = &option;
  }
  return fastest;
}

}  // namespace

std::optional<Option> choose_lender(std::span<const Option> options, const Capabilities& needs,
                                    const LendingTerms& terms) {
  if (terms.max_token_gap == Duration::zero()) return std::nullopt;
  double prefill_rate = 0;
  int decode_groups = 0;
  for (const Option& option : options) {
    const msg::Role role = option.group->shape().role();
    if (role == msg::ROLE_PREFILL && option.prefill_seconds() > 0)
      prefill_rate += 1 / option.prefill_seconds();
    if (role == msg::ROLE_DECODE) decode_groups += 1;
  }
  std::optional<Option> best;
  double best_seconds = 0;
  const Option* prefill = nullptr;
  for (const Option& option : options) {
    const msg::GroupShape& shape = option.group->shape();
    if (!option.group->may_lend || !has_all(shape, needs)) continue;
    if (prefill == nullptr || prefill->group->shape().numerics_id() != shape.numerics_id())
      prefill = fastest_prefill(options, shape.numerics_id());
    if (prefill == nullptr) continue;
    const auto seconds = Lender(option, *prefill, terms).first_token_seconds(prefill_rate / decode_groups);
    if (!seconds || (best && *seconds >= best_seconds)) continue;
    best = option;
    best_seconds = *seconds;
  }
  return best;
}

}  // namespace baton::actors
