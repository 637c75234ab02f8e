#include "actors/cli/bench/prompt.hpp"

#include <random>

#include "actors/cli/bench/scramble.hpp"
#include "actors/cli/bench/trace.hpp"

namespace baton::bench {
namespace {

constexpr std::string_view words[] = {
    "time",   "year",   "people", "way",    "day",    "man",     "thing",   "woman",  "life",   "child",
    "world",  "school", "state",  "family", "group",  "country", "problem", "hand",   "part",   "place",
    "case",   "week",   "system", "work",   "number", "night",   "point",   "home",   "water",  "room",
    "mother", "area",   "money",  "story",  "fact",   "month",   "book",    "eye",    "job",    "word",
    "side",   "kind",   "head",   "house",  "friend", "father",  "power",   "hour",   "game",   "line",
    "end",    "law",    "car",    "city",   "name",   "team",    "idea",    "body",   "back",   "face",
    "level",  "door",   "health", "art",    "war",    "party",   "result",  "change", "reason", "girl",
    "moment", "air",    "force",  "food",   "tree",   "river",   "road",    "light",  "music",  "paper",
    "table",  "good",   "new",    "first",  "last",   "long",    "great",   "little", "old",    "right",
    "big",    "high",   "small",  "large",  "next",   "early",   "young",   "make",   "take",   "see",
    "come",   "think",  "look",   "want",   "give",   "use",     "find",    "tell",   "ask",    "keep"};

// Ids from here up are in every vocabulary, and past the special tokens that many put first.
constexpr int first_token_id = 110;

}  // namespace

// With no seed the words are new, or a second run would find its prompts in the server's cache.
PromptMaker::PromptMaker(const Options& options)
    : salt_(options.seed ? *options.seed : std::random_device()()),
      block_tokens_(trace_block_tokens * options.length_scale) {}

std::vector<int> PromptMaker::token_ids(const Arrival& arrival, int client, int turn) const {
  const std::uint64_t shared_key = scramble(salt_, 0);
  const std::uint64_t own_key = scramble(scramble(salt_, turn), client);  // Turns count from 1.
  std::vector<int> ids;
  for (int position = 0; position < arrival.prompt_tokens; ++position) {
    const auto block = static_cast<std::size_t>(position / block_tokens_);
    const bool is_shared = block < arrival.blocks.size();
    const std::uint64_t key = is_shared ? scramble(shared_key, arrival.blocks[block]) : own_key;
    ids.push_back(first_token_id + static_cast<int>(scramble(key, position) % std::size(words)));
  }
  return ids;
}

std::string PromptMaker::text(const Arrival& arrival, int client, int turn) const {
  std::string text;
  for (const int id : token_ids(arrival, client, turn)) {
    if (!text.empty()) text += ' ';
    text += words[id - first_token_id];
  }
  return text;
}

}  // namespace baton::bench
