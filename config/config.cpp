#include "config/config.hpp"

#include <fmt/format.h>
#include <fnmatch.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>
#include <set>
#include <sstream>
#include <utility>

#include "config/etcd.hpp"
#include "config/nearest.hpp"
#include "config/nodes.hpp"
#include "config/path.hpp"
#include "config/schema.hpp"
#include "config/value.hpp"

namespace baton::config {
namespace {

namespace fs = std::filesystem;

// The parser recurses on each part of a dotted key, without a limit of its own.
constexpr std::ptrdiff_t most_dots = 4096;

constexpr int storage_per_host_byte = 4;  // By default.

using Lines = std::map<std::string, int, std::less<>>;

struct Entry {
  std::string_view name;
  int line;
  const toml::node* node;
};

int line_of(const toml::source_region& source) {
  return static_cast<int>(source.begin.line);
}

// In the order of the file, so that mistakes are reported in that order.
std::vector<Entry> entries_of(const toml::table& table) {
  std::map<toml::source_position, Entry> by_position;
  for (const auto& [key, node] : table) {
    by_position.emplace(key.source().begin, Entry{key.str(), line_of(key.source()), &node});
  }
  std::vector<Entry> entries;
  for (const auto& [position, entry] : by_position) entries.push_back(entry);
  return entries;
}

Value::Content content_of(const toml::array& array) {
  if (array.empty() || array.is_homogeneous(toml::node_type::string)) {
    Value::Texts texts;
    for (const toml::node& element : array) texts.push_back(element.as_string()->get());
    return texts;
  }
  if (!array.is_homogeneous(toml::node_type::integer)) return Value::Other{"an array"};
  Value::Integers numbers;
  for (const toml::node& element : array) numbers.push_back(element.as_integer()->get());
  return numbers;
}

Value::Content content_of(const toml::node& node) {
  if (const auto* flag = node.as_boolean()) return flag->get();
  if (const auto* whole = node.as_integer()) return whole->get();
  if (const auto* real = node.as_floating_point()) return real->get();
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* array = node.as_array()) return content_of(*array);
  return Value::Other{node.is_table() ? "a table" : "a date or time"};
}

std::string header(std::string_view table) {
  return is_repeated(table) ? fmt::format("[[{}]]", table) : fmt::format("[{}]", table);
}

std::vector<std::string_view> table_names() {
  std::vector<std::string_view> names;
  for (const Key& key : schema()) {
    if (names.empty() || names.back() != key.table) names.push_back(key.table);
  }
  return names;
}

// An empty `table` stands for any table.
std::vector<std::string_view> key_names(std::string_view table) {
  std::vector<std::string_view> names;
  for (const Key& key : schema()) {
    if (table.empty() || key.table == table) names.push_back(key.name);
  }
  return names;
}

// The key of this name in `table`, or else in the first table that has such a key.
const Key* find_key(std::string_view name, std::string_view table) {
  const Key* found = nullptr;
  for (const Key& key : schema()) {
    if (key.name == name && (found == nullptr || key.table == table)) found = &key;
  }
  return found;
}

// An empty `table` is the top of the file.
std::string unknown_key(std::string_view name, std::string_view table) {
  const std::string place = table.empty() ? "outside any table" : "in " + header(table);
  std::string problem = fmt::format("unknown key {} {}", quote(name), place);
  if (table == "tenant" && name.starts_with("api_key"))
    return problem + "; a tenant's keys are in its key_file";
  if (table == "speculation" && name == "enabled") return problem + R"(; method = "off" turns it off)";
  if (const Key* key = find_key(name, table))
    return fmt::format("{}; it belongs in {}", problem, header(key->table));

  std::optional<std::string_view> guess = nearest(name, key_names(table));
  if (!guess) guess = nearest(name, key_names({}));
  if (!guess && table.empty()) return problem;
  if (!guess) return fmt::format("{}; its keys are {}", problem, fmt::join(key_names(table), ", "));
  const std::string_view home = find_key(*guess, table)->table;
  return fmt::format("{}; did you mean {}{}?", problem, quote(*guess),
                     home == table ? "" : " in " + header(home));
}

std::string unknown_table(std::string_view name) {
  const std::string problem = "unknown table " + quote(name);
  if (name == "prefill" || name == "decode" || name == "mixed") {
    return fmt::format("{}; did you mean [[group]] with role = {}?", problem, quote(name));
  }
  const auto guess = nearest(name, table_names());
  if (guess) return fmt::format("{}; did you mean {}?", problem, header(*guess));
  return fmt::format("{}; the tables are {}", problem, fmt::join(table_names(), ", "));
}

std::string_view text_of_line(std::string_view text, int line) {
  for (; line > 1 && text.find('\n') != std::string_view::npos; --line)
    text.remove_prefix(text.find('\n') + 1);
  return text.substr(0, text.find_first_of("\r\n"));
}

// A character that an editor, or a copy from a web page, puts into a line unnoticed.
struct Lookalike {
  std::string_view text;
  std::string_view advice;
};

constexpr Lookalike lookalikes[] = {
    {"\u00A0", "it has a no-break space; write a plain one"},
    {"\u201C", "it has curly quotes; write straight ones"},
    {"\u2018", "it has curly quotes; write straight ones"},
    {"```", "a Markdown fence is not part of a config"},
};

std::string_view advice_for(std::string_view line, std::string_view cause) {
  const std::string_view setting = line.substr(0, line.find('#'));
  const std::string_view unquoted = setting.substr(0, setting.find_first_of("\"'"));
  for (const Lookalike& lookalike : lookalikes) {
    if (unquoted.find(lookalike.text) != std::string_view::npos) return lookalike.advice;
  }
  const bool is_bare = unquoted == setting && setting.find('=') != std::string_view::npos &&
                       cause.find("redefine") == std::string_view::npos;
  return is_bare ? "text and durations go in quotes, as in \"10s\"" : "";
}

// The parser does not name the key, so the message shows the line.
std::string syntax_error(const toml::parse_error& error, std::string_view text) {
  const std::string line(text_of_line(text, line_of(error.source())));
  const std::string_view cause = error.description();
  if (cause.find("utf-8") != std::string_view::npos || text.find('\0') != std::string_view::npos) {
    return "this is not UTF-8 text; save the file as UTF-8";
  }
  if (text.find('\r') != std::string_view::npos && text.find('\n') == std::string_view::npos) {
    return "the lines end in CR alone; save the file with LF or CRLF";
  }
  // The parser's cause quotes the line too.
  if (fnmatch("*api*key*", line.c_str(), FNM_CASEFOLD) == 0 ||
      fnmatch("*key*[=\"' ]sk-*", line.c_str(), 0) == 0) {
    return R"(cannot read this line, which may hold a secret; write a key once, as in api_key = "...")";
  }
  const std::string_view advice = advice_for(line, cause);
  return fmt::format("cannot read {}: {}{}{}", quote(line), cause, advice.empty() ? "" : "; ", advice);
}

class Reader {
 public:
  explicit Reader(const fs::path& file) { draft_.file = file; }

  Config read(std::string_view text) {
    const toml::table document = parse(text);
    for (const Entry& entry : entries_of(document)) note_mistake([&] { read_top_level(entry); });
    if (!mistakes_.empty()) throw ConfigError(fmt::to_string(fmt::join(mistakes_, "\n")));

    Model& model = draft_.model;
    if (model.path.empty()) {
      throw ConfigError(draft_.where("model") +
                        ": model.path is required; under [model], write path = \"a folder or a hub name\"");
    }
    if (model.name.empty()) model.name = model.path;
    model.folder = resolve(model.path, draft_.file);
    if (!model.chat_template.empty()) model.chat_template = resolve(model.chat_template, draft_.file);
    Cluster& cluster = draft_.cluster;
    for (fs::path* file :
         {&draft_.server.api_key_file, &draft_.server.admin_api_key_file, &draft_.server.tls_certificate,
          &draft_.server.tls_key, &cluster.etcd_password_file, &cluster.etcd_ca_file,
          &cluster.etcd_certificate, &cluster.etcd_key}) {
      if (!file->empty()) *file = resolve(*file, draft_.file);
    }
    draft_.cluster.state_dir = resolve(draft_.cluster.state_dir, draft_.file);
    draft_.cluster.tls_dir = resolve(draft_.cluster.tls_dir, draft_.file);
    check_tls();
    settle_speculation();
    if (document.contains("hicache")) settle_hicache();
    if (!document.contains("group"))
      draft_.groups = {{.name = "prefill-0", .role = Role::prefill},
                       {.name = "decode-0", .role = Role::decode}};
    settle_tenants();
    settle_nodes(draft_);
    check_etcd(draft_);
    return static_cast<const Config&>(draft_);
  }

 private:
  std::string at(int line) const { return fmt::format("{}:{}", draft_.file.string(), line); }

  [[noreturn]] void fail(int line, std::string_view problem) const {
    throw ConfigError(fmt::format("{}: {}", at(line), problem));
  }

  // Goes on after a mistake, so that one run reports them all.
  template <class Read>
  void note_mistake(const Read& read) {
    try {
      read();
    } catch (const ConfigError& error) {
      mistakes_.emplace_back(error.what());
    }
  }

  toml::table parse(std::string_view text) const {
    if (std::count(text.begin(), text.end(), '.') > most_dots) {
      throw ConfigError(
          fmt::format("{}: a config file has at most {} dots", draft_.file.string(), most_dots));
    }
    try {
      return toml::parse(text);
    } catch (const toml::parse_error& error) {
      fail(line_of(error.source()), syntax_error(error, text));
    }
  }

  void read_top_level(const Entry& entry) {
    if (entry.name.empty() || key_names(entry.name).empty()) {
      const bool is_table = entry.node->is_table() || entry.node->is_array_of_tables();
      fail(entry.line, is_table ? unknown_table(entry.name) : unknown_key(entry.name, {}));
    }
    draft_.lines.emplace(entry.name, entry.line);
    if (entry.name == "group") return read_groups(entry);
    if (entry.name == "node") return read_nodes(entry);
    if (entry.name == "tenant") return read_tenants(entry);
    if (!entry.node->is_table()) {
      fail(entry.line, fmt::format("{0} must be one table, written [{0}] with its keys below", entry.name));
    }
    if (const auto lines = read_table(entry.name, *entry.node->as_table())) remember(entry.name, *lines);
  }

  // Returns the line of each key, or nothing if a key has a mistake.
  std::optional<Lines> read_table(std::string_view name, const toml::table& table) {
    Lines lines;
    for (const Entry& entry : entries_of(table)) {
      note_mistake([&] {
        const Key* key = find_key(entry.name, name);
        if (key == nullptr || key->table != name) fail(entry.line, unknown_key(entry.name, name));
        const std::string subject = fmt::format("{}: {}.{}", at(entry.line), name, entry.name);
        key->read(draft_, Value(subject, content_of(*entry.node)));
        lines.emplace(entry.name, entry.line);
      });
    }
    return lines.size() == table.size() ? std::optional(lines) : std::nullopt;
  }

  [[noreturn]] void refuse(std::string_view key, std::string_view problem) const {
    throw ConfigError(fmt::format("{}: {}", draft_.where(key), problem));
  }

  void check_tls() const {
    const Server& server = draft_.server;
    if (server.tls_certificate.empty() && !server.tls_key.empty())
      refuse("server.tls_key", "server.tls_key needs server.tls_certificate");
    if (server.tls_key.empty() && !server.tls_certificate.empty())
      refuse("server.tls_certificate",
             "server.tls_certificate needs server.tls_key, which may name the same file");
  }

  // "off" allows a draft model, so that one line turns speculation off.
  void settle_speculation() {
    Speculation& speculation = draft_.speculation;
    if (speculation.draft_model.empty()) {
      if (speculation.method != "draft") return;
      refuse("speculation.method",
             R"(speculation.method = "draft" needs a draft_model, which is a folder or a hub name)");
    }
    if (speculation.is_on() && !speculation.uses_draft_model()) {
      refuse("speculation.draft_model",
             fmt::format(R"(speculation.draft_model is set, but method = "{}" uses no draft model; )"
                         R"(remove it, or set method = "draft")",
                         speculation.method));
    }
    speculation.draft_folder = resolve(speculation.draft_model, draft_.file);
  }

  void settle_hicache() {
    HiCache& hicache = draft_.hicache;
    if (!draft_.cluster.prefix_cache)
      refuse("hicache", "[hicache] needs cluster.prefix_cache, which is false");
    if (hicache.host_size == 0) refuse("hicache", R"(hicache.host_size is required, such as "8GB")");
    if (hicache.storage_dir.empty()) {
      if (hicache.storage_size > 0)
        refuse("hicache.storage_size", "hicache.storage_size needs a storage_dir");
      return;
    }
    hicache.storage_dir = resolve(hicache.storage_dir, draft_.file);
    if (hicache.storage_size == 0) hicache.storage_size = storage_per_host_byte * hicache.host_size;
  }

  const toml::array& tables_of(const Entry& entry) const {
    if (entry.node->is_array_of_tables()) return *entry.node->as_array();
    fail(entry.line,
         fmt::format("each {0} is a table with double brackets; did you mean [[{0}]]?", entry.name));
  }

  void read_nodes(const Entry& entry) {
    for (const toml::node& table : tables_of(entry)) note_mistake([&] { read_node(*table.as_table()); });
  }

  void read_node(const toml::table& table) {
    const std::optional<Lines> lines = read_table("node", table);
    const Node node = std::exchange(draft_.node, {});
    if (!lines) return;
    if (!lines->contains("name")) fail(line_of(table.source()), "node.name is required");
    if (!draft_.lines.emplace("node." + node.name, line_of(table.source())).second)
      fail(lines->at("name"), fmt::format("two nodes are named {}", quote(node.name)));
    remember("node." + node.name, *lines);
    draft_.nodes.push_back(node);
  }

  void read_tenants(const Entry& entry) {
    for (const toml::node& table : tables_of(entry)) note_mistake([&] { read_tenant(*table.as_table()); });
  }

  void read_tenant(const toml::table& table) {
    const std::optional<Lines> lines = read_table("tenant", table);
    Tenant tenant = std::exchange(draft_.tenant, {});
    if (!lines) return;
    const int line = line_of(table.source());
    if (!lines->contains("name")) fail(line, "tenant.name is required");
    if (std::ranges::count(draft_.tenants, tenant.name, &Tenant::name) > 0)
      fail(lines->at("name"), fmt::format("two tenants are named {}", quote(tenant.name)));
    if (tenant.key_file.empty() && tenant.name != default_tenant)
      fail(line, fmt::format("tenant {} needs a key_file, with one key a line", tenant.name));
    if (!tenant.key_file.empty()) tenant.key_file = resolve(tenant.key_file, draft_.file);
    remember("tenant." + tenant.name, *lines);
    draft_.tenants.push_back(std::move(tenant));
  }

  void settle_tenants() {
    std::vector<Tenant>& tenants = draft_.tenants;
    if (tenants.empty()) return;
    if (std::ranges::count(tenants, default_tenant, &Tenant::name) == 0)
      tenants.push_back({.name = std::string(default_tenant)});
    std::ranges::stable_partition(tenants, [](const Tenant& each) { return each.name == default_tenant; });
  }

  void read_groups(const Entry& entry) {
    const std::size_t earlier_mistakes = mistakes_.size();
    for (const toml::node& table : tables_of(entry)) note_mistake([&] { read_group(*table.as_table()); });
    if (mistakes_.size() > earlier_mistakes) return;  // The group with the mistake may have the missing role.
    name_groups();

    if (count(Role::mixed) > 0 || (count(Role::prefill) > 0 && count(Role::decode) > 0)) return;
    const Role missing = count(Role::prefill) == 0 ? Role::prefill : Role::decode;
    fail(entry.line, fmt::format("no [[group]] has role = \"{}\"; a cluster needs a mixed group, or both a "
                                 "prefill and a decode group",
                                 to_string(missing)));
  }

  void read_group(const toml::table& table) {
    draft_.group = {};
    draft_.replicas = 1;
    const std::optional<Lines> read = read_table("group", table);
    if (!read) return;
    const Lines& lines = *read;
    if (!lines.contains("role")) {
      fail(line_of(table.source()), R"(group.role is required: one of "prefill", "decode", "mixed")");
    }
    if (draft_.group.kv_tokens && draft_.group.mem_fraction) {
      fail(std::max(lines.at("kv_tokens"), lines.at("mem_fraction")),
           "group.kv_tokens and group.mem_fraction both size the KV pool; keep one of them");
    }
    if (lines.contains("gpus")) check_gpus(lines.at("gpus"));
    check_dummy(line_of(table.source()), lines);
    for (int replica = 0; replica < draft_.replicas; ++replica) {
      Group group = replica_of(draft_.group, replica);
      if (!group.name.empty() && lines.contains("replicas")) group.name += fmt::format("-{}", replica);
      if (!group.name.empty() && has_group(group.name))
        fail(lines.at("name"), fmt::format("two groups are named {}", quote(group.name)));
      draft_.groups.push_back(std::move(group));
      group_lines_.emplace_back(line_of(table.source()), lines);
    }
  }

  void check_dummy(int line, const Lines& lines) const {
    const bool is_dummy = draft_.group.device == "dummy";
    for (const char* key : {"dummy_step_time", "dummy_token_rate", "dummy_doubling_position"}) {
      if (!is_dummy && lines.contains(key))
        fail(lines.at(key), fmt::format(R"(group.{} is set, but group.device is not "dummy")", key));
    }
    if (lines.contains("dummy_doubling_position") && !lines.contains("dummy_token_rate"))
      fail(lines.at("dummy_doubling_position"), "group.dummy_doubling_position needs a dummy_token_rate");
    // A real group would accept a dummy group's meaningless KV as real.
    if (!draft_.groups.empty() && (draft_.groups[0].device == "dummy") != is_dummy) {
      fail(line, R"(group.device must be "dummy" in every group, or in none)");
    }
  }

  void check_gpus(int line) const {
    const Group& group = draft_.group;
    if (group.device == "cpu" || group.device == "dummy") {
      fail(line, fmt::format(R"(group.gpus is set, but group.device is "{}")", group.device));
    }
    if (std::ssize(group.gpus) == group.tp * draft_.replicas) return;
    fail(line,
         fmt::format("group.gpus names {} GPUs, but needs one for each of {} ranks (tp times replicas); "
                     "ranks may share one, as in [0, 0]",
                     group.gpus.size(), group.tp * draft_.replicas));
  }

  static Group replica_of(Group group, int replica) {
    if (group.gpus.empty()) return group;
    group.gpus.erase(group.gpus.begin(), group.gpus.begin() + replica * group.tp);
    group.gpus.resize(group.tp);
    return group;
  }

  // A group with no name gets the lowest number of its role that no other group has.
  void name_groups() {
    std::map<Role, int> numbers;
    std::set<std::string> taken;
    for (const Group& group : draft_.groups) taken.insert(group.name);
    for (std::size_t index = 0; index < draft_.groups.size(); ++index) {
      Group& group = draft_.groups[index];
      while (group.name.empty()) {
        std::string name = fmt::format("{}-{}", to_string(group.role), numbers[group.role]++);
        if (!taken.contains(name)) group.name = std::move(name);
      }
      draft_.lines.emplace("group." + group.name, group_lines_[index].first);
      remember("group." + group.name, group_lines_[index].second);
    }
  }

  bool has_group(const std::string& name) const {
    return std::ranges::count(draft_.groups, name, &Group::name) > 0;
  }

  void remember(std::string_view prefix, const Lines& lines) {
    for (const auto& [name, line] : lines) draft_.lines.emplace(fmt::format("{}.{}", prefix, name), line);
  }

  std::ptrdiff_t count(Role role) const {
    const auto has_role = [role](const Group& group) { return group.role == role; };
    return std::count_if(draft_.groups.begin(), draft_.groups.end(), has_role);
  }

  Draft draft_;
  std::vector<std::pair<int, Lines>> group_lines_;  // By group: the line of its table, and those of its keys.
  std::vector<std::string> mistakes_;
};

}  // namespace

std::string_view to_string(Role role) {
  if (role == Role::prefill) return "prefill";
  return role == Role::decode ? "decode" : "mixed";
}

std::string Config::where(std::string_view key) const {
  const auto entry = lines.find(key);
  return entry == lines.end() ? file.string() : fmt::format("{}:{}", file.string(), entry->second);
}

bool Config::has_spread_front() const {
  return has_election() || std::ranges::any_of(nodes, [this](const Node& each) {
           return !is_first(each) && runs_gateway(each);
         });
}

std::string read_config_text(const fs::path& file) {
  std::string text(largest_file + 1, '\0');
  std::ifstream stream(file, std::ios::binary);
  stream.read(text.data(), std::ssize(text));
  if (stream.good()) {
    throw ConfigError(fmt::format("{}: a config file is at most {} KiB", file.string(), largest_file / 1024));
  }
  if (!stream.eof()) {
    throw ConfigError(
        fmt::format("{}: cannot read the config file: {}", file.string(), std::strerror(errno)));
  }
  text.resize(stream.gcount());
  return text;
}

Config parse_config(std::string_view text, const fs::path& file) {
  return Reader(file).read(text);
}

std::string without_secrets(std::string_view text) {
  toml::table document = toml::parse(text);
  if (toml::table* server = document["server"].as_table()) {
    server->erase("api_key");
    server->erase("admin_api_key");
  }
  std::ostringstream printed;
  printed << document;
  return printed.str();
}

void set_admission_key(Admission& admission, std::string_view key, std::string_view value) {
  const Key* found = find_key(key, "admission");
  if (found == nullptr || found->table != "admission") throw ConfigError(unknown_key(key, "admission"));
  Value::Content content = std::string(value);
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(value.begin(), value.end(), number);
  if (error == std::errc() && end == value.end()) content = number;
  if (value == "true" || value == "false") content = value == "true";
  Draft draft;
  draft.admission = admission;
  found->read(draft, Value(std::string(key), content));
  admission = draft.admission;
}

Config load_config(const fs::path& file) {
  return parse_config(read_config_text(file), file);
}

}  // namespace baton::config
