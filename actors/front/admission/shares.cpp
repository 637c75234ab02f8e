#include "actors/front/admission/shares.hpp"

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "actors/protocol/reservation.hpp"

namespace baton::actors {
namespace {

using namespace std::chrono_literals;

// A tenant can save up this much time at its share of prefill, for a burst.
constexpr double credit_seconds = 1;
// A tenant that was refused this recently still wants more than it gets.
constexpr Duration refusal_memory = 2s;
constexpr Duration account_lifetime = 1min;
constexpr double largest_surplus = 10;
// So that tenants take turns by tokens until a group has measured its cost.
constexpr double least_token_seconds = 1e-7;
constexpr double rounding_error = 1e-9;
// Ordering takes under a tenth of this for each waiting request and each tenant. Where there are more than a
// few, an order is kept that long, or the queue would do little else.
constexpr Duration rest_for_each = 20us;
constexpr std::size_t few_to_order = 100;

bool was_refused_lately(const msg::SharesState::Account& account, Time now) {
  return account.has_refused_at() && now - Time(account.refused_at()) < refusal_memory;
}

std::unordered_set<std::string_view> tenants_in(const WaitingRequests& waiting) {
  std::unordered_set<std::string_view> names;
  for (const WaitingRequest& entry : waiting) {
    if (entry.request().has_tenant()) names.insert(tenant_of(entry));
  }
  return names;
}

// In seconds of all the groups that prefill together. One group prices every prompt, so that no tenant pays
// for where its prompt happened to go.
class PrefillPrice {
 public:
  explicit PrefillPrice(std::span<const Capacity> groups) {
    for (const Capacity& group : groups) {
      if (!group.prefills()) continue;
      groups_ += 1;
      if (measured_ == nullptr && group.seconds_for(1, 1) > 0) measured_ = &group;
    }
  }

  double of(const Need& need) const {
    const double seconds =
        measured_ == nullptr ? 0 : measured_->seconds_for(need.prefill_tokens(), need.prompt_tokens);
    return std::max(seconds, least_token_seconds * need.prefill_tokens()) / std::max(groups_, 1);
  }

 private:
  const Capacity* measured_ = nullptr;
  int groups_ = 0;
};

}  // namespace

// One tenant's waiting requests.
struct Shares::Line {
  const Account* account = nullptr;
  Holding held;  // Of decode, by its requests that run.
  double tokens_in_prefill = 0;
  // What the requests that are placed so far will take.
  double prefill_seconds = 0;
  Holding decode;
  // With its later requests too.
  double all_prefill_seconds = 0;
  Holding all_decode;
};

struct Shares::Item {
  WaitingRequest* entry;
  Line* line;
  double prefill_seconds;
  Holding decode;
};

struct Shares::Standing {
  struct Holder {
    std::string_view tenant;
    double level;
    double slots;

    double level_without(double requests) const { return level * (1 - requests / slots); }
  };

  const Holdings& decode;
  double fair_level;
  double step_tokens;           // Of all the groups that prefill.
  std::vector<Holder> holders;  // Of decode, the highest level first.
};

Holdings holdings_in(std::span<const Capacity> groups, bool of_decode) {
  Holdings all;
  for (const Capacity& group : groups) {
    if (group.decodes() != of_decode) continue;
    all.capacity +=
        {static_cast<double>(group.shape().max_sequences()), static_cast<double>(group.shape().pages()),
         static_cast<double>(group.prefills() ? group.shape().chunk_tokens() : 0)};
    for (const auto& [tenant, held] : group.holdings) all.by_tenant[tenant] += held;
  }
  return all;
}

void Shares::note_arrival(const msg::Enqueue& request, Time now) {
  if (!request.has_tenant()) return;
  if (!is_on()) updated_at_ = now;
  catch_up(now);
  const auto [found, is_new] = accounts_.try_emplace(request.tenant().name());
  Account& account = found->second;
  *account.mutable_tenant() = request.tenant();
  account.set_seen_at(now.count());
  clock_ = std::max(clock_, credit());
  // With one more tenant, each has a smaller share to save up.
  const double earliest = clock_ - credit();
  if (is_new) {
    for (auto& [name, each] : accounts_) each.set_clock(std::max(each.clock(), earliest));
  }
  if (std::ranges::find(waiting_, request.tenant().name(), tenant_of) == waiting_.end())
    account.set_clock(std::max(account.clock(), earliest));
}

void Shares::catch_up(Time now) {
  if (is_on() && now > updated_at_ && !is_large()) advance(now, holdings_in(registry_.capacities(), true));
}

bool Shares::is_large() const {
  return waiting_.size() + accounts_.size() > few_to_order;
}

void Shares::note_refusal(const std::string& tenant, Time now) {
  const auto found = accounts_.find(tenant);
  if (found == accounts_.end()) return;
  found->second.set_refused_at(now.count());
  found->second.set_seen_at(now.count());
}

void Shares::note_displacement(const std::string& asker) {
  if (const auto found = accounts_.find(asker); found != accounts_.end())
    found->second.set_has_displaced(true);
}

// Decode lends only while it has capacity to spare, even if the lent prompts then fill it for a moment.
void Shares::note_lending(Time now) {
  lends_until_ = now + 1s;
}

// A tenant runs up no debt for prefill that nobody else was waiting for.
void Shares::charge(const msg::Enqueue& request, const Need& need) {
  const auto found = accounts_.find(request.tenant().name());
  if (found == accounts_.end()) return;
  Account& account = found->second;
  account.clear_has_displaced();
  double earliest = account.clock();
  for (const std::string_view tenant : tenants_in(waiting_))
    earliest = std::min(earliest, accounts_.find(tenant)->second.clock());
  clock_ = std::max(clock_, earliest);
  const double start = is_decode_short() ? std::min(account.clock(), clock_ + credit()) : account.clock();
  const double cost = PrefillPrice(registry_.capacities()).of(need);
  account.set_clock(start + cost / account.tenant().weight());
}

void Shares::order(Time now, WaitingRequest* newcomer) {
  const auto count = static_cast<int>(waiting_.size() + accounts_.size());
  const bool keeps_order = is_large() && now < updated_at_ + count * rest_for_each;
  if (!is_on() || (keeps_order && newcomer == nullptr)) return;
  const Holdings decode = holdings_in(registry_.capacities(), true);
  const Holdings prefill = holdings_in(registry_.capacities(), false);
  if (!keeps_order) advance(now, decode);
  std::vector<WaitingRequest*> entries;
  for (WaitingRequest& entry : waiting_) {
    if (!keeps_order || tenant_of(entry) == tenant_of(*newcomer)) entries.push_back(&entry);
  }
  if (newcomer != nullptr) entries.push_back(newcomer);
  std::erase_if(entries, [](const WaitingRequest* entry) { return !entry->request().has_tenant(); });
  std::ranges::sort(entries, goes_before_own, &WaitingRequest::request);

  std::unordered_map<std::string_view, Line> lines;
  std::vector<Item> items;
  const PrefillPrice price(registry_.capacities());
  for (WaitingRequest* entry : entries) {
    const std::string& tenant = tenant_of(*entry);
    Line& line = lines[tenant];
    if (line.account == nullptr)
      line = {&accounts_.find(tenant)->second, decode.of(tenant), prefill.of(tenant).prompt_tokens};
    items.push_back({entry, &line, price.of(need_of(*entry)), decode_need(*entry)});
    line.all_prefill_seconds += items.back().prefill_seconds;
    line.all_decode += items.back().decode;
  }
  const Standing standing = standing_of(decode, prefill, newcomer);
  for (const Item& item : items) {
    if (!keeps_order || item.entry == newcomer) place(item, standing, now);
    item.line->prefill_seconds += item.prefill_seconds;
    item.line->decode += item.decode;
  }
  if (!keeps_order && !std::ranges::is_sorted(waiting_, goes_before))
    std::ranges::sort(waiting_, goes_before);
}

Shares::Standing Shares::standing_of(const Holdings& decode, const Holdings& prefill,
                                     const WaitingRequest* newcomer) const {
  Standing standing{decode, fair_level(decode), (decode.capacity + prefill.capacity).prompt_tokens};
  if (newcomer != nullptr && decode.of(tenant_of(*newcomer)).slots == 0 &&
      std::ranges::find(waiting_, tenant_of(*newcomer), tenant_of) == waiting_.end())
    standing.fair_level = 1 / (1 / standing.fair_level + weight_of(tenant_of(*newcomer)));
  for (const auto& [tenant, held] : decode.by_tenant)
    standing.holders.push_back({tenant, level_of(tenant, held, decode), held.slots});
  std::ranges::sort(standing.holders, std::greater(), &Standing::Holder::level);
  return standing;
}

// Slots are whole and shares are not. So a tenant that has had more than its share lately is judged by what
// it would hold with the request, and any other by what it holds without. Over time, that evens out the
// fractions. A tie goes to the first of the two, which is the more even split.
void Shares::place(const Item& item, const Standing& standing, Time now) const {
  WaitingRequest& entry = *item.entry;
  const Line& line = *item.line;
  const Account& account = *line.account;
  const msg::Enqueue& request = entry.request();
  const double weight = account.tenant().weight();
  const double fair = standing.fair_level + rounding_error;
  const auto level_with = [&](Holding more) { return standing.decode.part_of(line.held + more) / weight; };
  const double level = level_with(line.decode + item.decode);
  entry.set_turn(!is_decode_short()      ? account.clock() + line.prefill_seconds / weight
                 : account.surplus() > 0 ? level - rounding_error
                                         : level_with(line.decode));
  // What was freed for it must not go back to the tenant that gave way.
  if (account.has_displaced() && line.decode.slots == 0)
    entry.set_turn(std::numeric_limits<double>::lowest());

  // One long prompt may overdraw the credit. A line of requests that does is a flood.
  const double others = line.all_prefill_seconds - item.prefill_seconds;
  const bool has_credit = account.clock() + others / weight < clock_ && !was_refused_lately(account, now);
  const Holding before = line.held + line.decode;
  const bool has_backlog = before.prompt_tokens + line.tokens_in_prefill >= standing.step_tokens;
  // A tenant whose share is less than one request can still run one now and then.
  const bool is_its_only = before.slots == 0 && account.surplus() <= 0 && !request.resumed();
  const bool is_within_share = level <= fair && level_with(line.all_decode) <= 2 * standing.fair_level;
  entry.set_is_due(has_credit && !has_backlog && (is_within_share || is_its_only));
  entry.set_is_overdue(request.has_started() && request.has_start_by() &&
                       Time(request.start_by()) - now < Duration(limits_.max_resume_wait) / 2);

  entry.set_may_displace(entry.is_overdue());
  for (const Standing::Holder& holder : standing.holders) {
    if (entry.may_displace() || holder.level <= fair) break;
    entry.set_may_displace(holder.tenant != tenant_of(entry) &&
                           ((entry.is_due() && holder.level_without(line.decode.slots) > fair) ||
                            level <= holder.level_without(line.decode.slots + 1) + rounding_error));
  }
}

// While no prompt waits for prefill, every tenant earns its share of the time that passes, up to its credit.
void Shares::advance(Time now, const Holdings& decode) {
  const double seconds = in_seconds(now - std::exchange(updated_at_, now));
  if (seconds == 0) return;
  if (waiting_.empty() || is_decode_short()) clock_ += seconds / total_weight();

  const std::unordered_set<std::string_view> waiting = tenants_in(waiting_);
  const double earliest = clock_ - credit();
  std::vector<Account*> rivals;
  double held = 0;
  double weights = 0;
  for (auto& [name, account] : accounts_) {
    if (is_decode_short()) account.set_clock(std::max(account.clock(), earliest));
    if (waiting.contains(name) || decode.by_tenant.contains(name)) account.set_seen_at(now.count());
    if (!waiting.contains(name)) account.clear_has_displaced();
    if (!waiting.contains(name) && !was_refused_lately(account, now)) {
      account.clear_surplus();
      continue;
    }
    rivals.push_back(&account);
    held += decode.part_of(decode.of(name));
    weights += account.tenant().weight();
  }
  for (Account* account : rivals) {
    const double excess =
        decode.part_of(decode.of(account->tenant().name())) - held * account->tenant().weight() / weights;
    account->set_surplus(
        std::clamp(account->surplus() + seconds * excess, -largest_surplus, largest_surplus));
  }
  std::erase_if(accounts_,
                [now](const auto& each) { return now - Time(each.second.seen_at()) > account_lifetime; });
}

double Shares::level_of(std::string_view tenant, Holding held, const Holdings& all) const {
  return all.part_of(held) / weight_of(tenant);
}

double Shares::fair_level(const Holdings& all) const {
  std::unordered_set<std::string_view> present = tenants_in(waiting_);
  for (const auto& [tenant, held] : all.by_tenant) present.insert(tenant);
  double weights = present.contains("") ? 1 : 0;
  for (const auto& [name, account] : accounts_)
    weights += present.contains(name) ? account.tenant().weight() : 0;
  return 1 / std::max(weights, rounding_error);
}

bool Shares::has_line(std::string_view tenant) const {
  return std::ranges::count(waiting_, tenant, tenant_of) > 1;
}

bool Shares::wants_more(std::string_view tenant, Time now) const {
  const auto found = accounts_.find(tenant);
  return found != accounts_.end() && (was_refused_lately(found->second, now) || has_line(tenant));
}

std::vector<msg::Tenant> Shares::last_refused(std::size_t most, Time now) const {
  std::vector<const Account*> refused;
  for (const auto& [name, account] : accounts_) {
    if (was_refused_lately(account, now)) refused.push_back(&account);
  }
  if (refused.size() > most) {
    std::ranges::stable_sort(refused, std::greater(), &Account::refused_at);
    refused.resize(most);
  }
  std::vector<msg::Tenant> tenants;
  for (const Account* account : refused) tenants.push_back(account->tenant());
  return tenants;
}

Holding Shares::decode_need(const WaitingRequest& entry) const {
  if (registry_.capacities().empty()) return {.slots = 1};
  const msg::Enqueue& request = entry.request();
  const int pages = pages_at_start(registry_.capacities().front().shape(), request.prompt_tokens(),
                                   request.max_new_tokens());
  return {1, static_cast<double>(pages - entry.shared_pages()),
          static_cast<double>(need_of(entry).prefill_tokens())};
}

double Shares::weight_of(std::string_view tenant) const {
  const auto found = accounts_.find(tenant);
  return found == accounts_.end() ? 1 : found->second.tenant().weight();
}

double Shares::total_weight() const {
  double weights = 0;
  for (const auto& [name, account] : accounts_) weights += account.tenant().weight();
  return accounts_.empty() ? 1 : weights;
}

double Shares::credit() const {
  return credit_seconds / total_weight();
}

void Shares::report(msg::QueueVitals& vitals) const {
  if (!is_on()) return;
  const Holdings decode = holdings_in(registry_.capacities(), true);
  const std::unordered_set<std::string_view> waiting = tenants_in(waiting_);
  const double fair = fair_level(decode);
  for (const auto& [name, account] : accounts_) {
    msg::QueueVitals::Share& share = *vitals.add_shares();
    const double weight = account.tenant().weight();
    const bool is_present = waiting.contains(name) || decode.by_tenant.contains(name);
    share.set_tenant(name);
    share.set_fair(weight / (1 / fair + (is_present ? 0 : weight)));
    share.set_held(decode.part_of(decode.of(name)));
  }
}

msg::SharesState Shares::snapshot() const {
  msg::SharesState state;
  for (const auto& [name, account] : accounts_) *state.add_accounts() = account;
  state.set_clock(clock_);
  state.set_lends_until(lends_until_.count());
  state.set_updated_at(updated_at_.count());
  return state;
}

void Shares::restore(const msg::SharesState& state) {
  for (const Account& account : state.accounts()) accounts_[account.tenant().name()] = account;
  clock_ = state.clock();
  lends_until_ = Time(state.lends_until());
  updated_at_ = Time(state.updated_at());
}

}  // namespace baton::actors
