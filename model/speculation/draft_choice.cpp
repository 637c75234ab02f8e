#include "model/speculation/draft_choice.hpp"

#include <algorithm>
#include <utility>

namespace baton::model {
namespace {

// Others' drafts may make a stream's tokens take this many times as long as without speculation.
constexpr double most_slowdown = 1.2;

// For the estimate of what a step without drafts has missed.
constexpr int usual_drafts = 4;

// Of up to `most` drafts that are each right with this chance: how many count for each time that the first
// does.
double expected_run(double chance, int most) {
  double run = 1;
  for (int draft = 1; draft < most; ++draft) run = 1 + chance * run;
  return run;
}

// Whether the model would earn back, over the rest of the answer, the time to read what it has not seen. The
// best sign of how long an answer will go on is its length so far.
bool repays_backlog(Drafters& drafters, const Sequence& sequence, const DraftStep& step) {
  const double cost = drafters.model()->backlog_cost(sequence) * step.prices.token;
  if (cost == 0) return true;
  const auto size = static_cast<int>(sequence.tokens.size());
  const int tokens_left = std::min(sequence.most_tokens - size, 4 + (size - sequence.prompt_tokens) / 2);
  const double chance = drafters.chance_of_model(sequence);
  const double step_profit = (chance - step.prices.pass) / step.rows - step.prices.token;
  return step_profit * tokens_left / (1 + chance) > cost;
}

// Chooses in rounds, each of which gives a row at most one more draft.
class DraftChooser {
 public:
  DraftChooser(Drafters& drafters, std::span<const DraftRow> rows, DraftStep& step)
      : drafters_(drafters), step_(step), tokens_(step.rows), capacity_(step.prices.most_tokens) {
    for (const DraftRow& row : rows) chains_.push_back({row});
    for (Chain& chain : chains_) open_.push_back(&chain);
  }

  void run() {
    for (int depth = 0; capacity_ > 0; ++depth) {
      std::erase_if(open_, [depth](const Chain* chain) {
        const Sequence& sequence = *chain->row.sequence;
        return sequence.drafts() < depth || depth == chain->row.max_drafts || !sequence.may_draft ||
               sequence.is_at_dead_end;
      });
      if (open_.empty()) return;
      for (Chain* chain : open_) chain->next = drafters_.guess_freely(*chain->row.sequence);
      if (drafters_.model() != nullptr) ask_model(depth);
      add_drafts();
    }
  }

 private:
  struct Chain {
    DraftRow row;
    double chance = 1;  // That all its drafts so far are right.
    double tokens = 1;  // That the step is expected to give it.
    Choice next;        // In this round.
    double hoped = 0;   // The chance of a guess that the model is about to be asked for.

    double next_tokens() const { return chance * std::max(next.chance, hoped); }
  };

  // The tokens that the step gives in this time.
  double worth_of(double time) const { return time * tokens_ / time_; }
  double gain_of(const Chain& chain, double chance) const {
    return std::max(chain.chance * chance - worth_of(step_.prices.token), 0.0);
  }

  // The step's time up to which no stream is slowed too much, if this round's drafts are added. A stream that
  // has lately gained from drafts can bear a step in which it has none.
  double longest_time() const {
    double fewest_tokens = std::numeric_limits<double>::infinity();
    for (const Chain& chain : chains_) {
      const double next = chain.next_tokens() > worth_of(step_.prices.token) ? chain.next_tokens() : 0;
      fewest_tokens =
          std::min(fewest_tokens, std::max(chain.tokens + next, chain.row.sequence->tokens_per_step));
    }
    return most_slowdown * fewest_tokens;
  }

  // The model is asked where it should beat the free drafters, if together that pays for its pass.
  void ask_model(int depth) {
    const ModelDrafter& model = *drafters_.model();
    const bool takes_pass = depth % model.drafts_per_pass() == 0;
    std::vector<Chain*> asked;
    std::vector<const Sequence*> sequences;
    double gain = 0;
    for (Chain* chain : open_) {
      const Sequence& sequence = *chain->row.sequence;
      if (!drafters_.can_ask_model(sequence, depth) || !repays_backlog(drafters_, sequence, step_)) continue;
      const double chance = drafters_.chance_of_model(sequence);
      const double more = gain_of(*chain, chance) - gain_of(*chain, chain->next.chance);
      if (takes_pass && more <= 0) continue;
      chain->hoped = chance;
      asked.push_back(chain);
      sequences.push_back(&sequence);
      gain += more * expected_run(chance, model.drafts_per_pass());
    }
    const double time = step_.prices.pass + step_.prices.token * static_cast<double>(asked.size());
    const bool pays = gain > worth_of(step_.prices.pass) && time_ + time <= longest_time();
    for (Chain* chain : asked) chain->hoped = 0;
    if (asked.empty() || (takes_pass && !pays)) return;

    if (takes_pass) {
      spend(step_.prices.pass);
      step_.passes += 1;
    }
    auto chain = asked.begin();
    for (const Choice& choice : drafters_.guess_with_model(sequences)) {
      (*chain)->next = std::ranges::max((*chain)->next, choice, {}, &Choice::chance);
      ++chain;
    }
    step_.had_backlog = step_.had_backlog || model.had_backlog();
  }

  // The likeliest come first. An end token is no draft, since nothing is sampled after it.
  void add_drafts() {
    const double longest = longest_time();
    std::vector<Chain*> likeliest_first = open_;
    std::ranges::stable_sort(likeliest_first, std::greater(), &Chain::next_tokens);
    for (Chain* chain : likeliest_first) {
      const Choice next = std::exchange(chain->next, {});
      Sequence& sequence = *chain->row.sequence;
      const bool fits = capacity_ > 0 && time_ + step_.prices.token <= longest;
      if (!fits || gain_of(*chain, next.chance) == 0 || sequence.is_end(next.token)) continue;
      sequence.add_draft(next.token, next.source);
      // To take back a token that the grammar could not follow, it has to go over the whole answer again.
      if (sequence.is_at_dead_end) sequence.may_draft = false;
      chain->chance *= next.chance;
      chain->tokens += chain->chance;
      tokens_ += chain->chance;
      capacity_ -= 1;
      spend(step_.prices.token);
      step_.counts[static_cast<int>(next.source)].drafted += 1;
    }
  }

  void spend(double time) {
    time_ += time;
    step_.profit -= time;
  }

  Drafters& drafters_;
  DraftStep& step_;
  std::vector<Chain> chains_;
  std::vector<Chain*> open_;  // Those that have got a draft in every round so far.
  // The step so far: the tokens that it is expected to give, its time, and how many more drafts it can take.
  double tokens_;
  double time_ = 1;
  int capacity_;
};

}  // namespace

void choose_drafts(Drafters& drafters, std::span<const DraftRow> rows, DraftStep& step) {
  DraftChooser(drafters, rows, step).run();
}

double missed_profit(const Choice& guess, Token sampled, const DraftStep& step) {
  if (guess.chance <= step.prices.token * step.rows) return 0;
  return expected_run(guess.chance, usual_drafts) *
         ((guess.token == sampled ? 1.0 / step.rows : 0) - step.prices.token);
}

double missed_profit_of_model(Drafters& drafters, std::span<const Sequence* const> sequences,
                              const DraftStep& step) {
  double profit = -step.prices.pass;
  for (const Sequence* sequence : sequences) {
    if (!sequence->may_draft || !drafters.can_ask_model(*sequence, 0) ||
        !repays_backlog(drafters, *sequence, step))
      continue;
    const double chance = drafters.chance_of_model(*sequence);
    profit += std::max(chance / step.rows - step.prices.token, 0.0) *
              expected_run(chance, drafters.model()->drafts_per_pass());
  }
  return std::max(profit, 0.0);
}

}  // namespace baton::model
