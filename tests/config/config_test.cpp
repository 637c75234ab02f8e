// The config loader: what it reads, and what it says of each kind of mistake.
#include "config/config.hpp"

#include <doctest/doctest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "config/nodes.hpp"
#include "config/reload.hpp"
#include "config/schema.hpp"

namespace baton::config {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

const std::string model = "[model]\npath = \"org/name\"\n";

Config parse(const std::string& text) {
  return parse_config(text, "/site/a.toml");
}

std::string error_of(const std::string& text) {
  try {
    parse_config(text, "a.toml");
  } catch (const ConfigError& error) {
    return error.what();
  }
  return "no error";
}

TEST_CASE("only the model's path is required") {
  const Config config = parse(model);
  CHECK(config.model.name == "org/name");
  CHECK(config.model.folder == "/site/org/name");
  CHECK(config.cluster.state_dir == "/site/state");
  REQUIRE(config.groups.size() == 2);
  CHECK(config.groups[0].name == "prefill-0");
  CHECK(config.groups[1].name == "decode-0");
  CHECK(config.groups[1].role == Role::decode);
}

TEST_CASE("each kind of value is read") {
  const Config config = parse(R"(
    model = {path = "../my modèl", name = "m", context_length = 4_096, kv_dtype = "fp8", quantization = "none"}
    server = {host = "::1", port = 0, drain_timeout = "0s"}
    cluster.state_dir = "~/state"
    admission = {enabled = false, max_queued_requests = 0, max_queued_tokens = 5_000_000_000}
    recovery = {max_pause = "2h", watchdog = "1.5s", handoff_timeout = "250 ms", restart_window = "5m"}
    group = [{role = "mixed", tp = 8, mem_fraction = 0.5, threads = 3, device = "cpu"}])");
  CHECK(config.model.folder == "/my modèl");
  CHECK(config.model.name == "m");
  CHECK(config.model.context_length == 4096);
  CHECK(config.model.kv_dtype == "fp8");
  CHECK(config.server.port == 0);
  CHECK(config.server.drain_timeout == 0s);
  CHECK(config.cluster.state_dir == (fs::path(std::getenv("HOME")) / "state").lexically_normal());
  CHECK_FALSE(config.admission.enabled);
  CHECK(config.admission.max_queued_requests == 0);
  CHECK(config.admission.max_queued_tokens == 5'000'000'000);
  CHECK(config.recovery.max_pause == 2h);
  CHECK(config.recovery.watchdog == 1500ms);
  CHECK(config.recovery.handoff_timeout == 250ms);
  CHECK(config.recovery.restart_window == 5min);
  REQUIRE(config.groups.size() == 1);
  CHECK(config.groups[0].tp == 8);
  CHECK(config.groups[0].mem_fraction == 0.5);
  CHECK(config.groups[0].threads == 3);
}

TEST_CASE("speculation is on by default, and one line turns it off") {
  const Speculation usual = parse(model).speculation;
  CHECK((usual.is_on() && usual.uses_head() && !usual.uses_draft_model()));
  CHECK(usual.draft_folder.empty());

  const std::string with_draft_model = model + "[speculation]\ndraft_model = '../small'\n";
  const Speculation drafting = parse(with_draft_model + "max_draft_tokens = 63").speculation;
  CHECK((drafting.uses_draft_model() && !drafting.uses_head()));
  CHECK(drafting.draft_folder == "/small");
  CHECK(drafting.max_draft_tokens == 63);
  CHECK(error_of(with_draft_model + "max_draft_tokens = 64").starts_with("a.toml:5: speculation.max_draft"));

  const Speculation off = parse(with_draft_model + "method = 'off'").speculation;
  CHECK((!off.is_on() && !off.uses_head() && !off.uses_draft_model()));
}

TEST_CASE("a reload leaves speculation as it runs, and names the keys that need a restart") {
  const std::string edited = model + "[speculation]\nmethod = 'off'\nmax_draft_tokens = 3";
  const Reloaded reloaded = reload(model, edited, "/site/a.toml", "");
  CHECK(reloaded.applied.empty());
  CHECK(reloaded.needs_restart ==
        std::vector<std::string>{"speculation.method", "speculation.max_draft_tokens"});
  CHECK(reloaded.config.speculation.is_on());
}

TEST_CASE("replicas are numbered by role, and each knows its lines") {
  const Config config = parse(model + R"([[group]]
    role = "decode"
    replicas = 2
    kv_tokens = 512
    [[group]]
    role = "prefill"
    [[group]]
    role = "decode")");
  std::string names;
  for (const Group& group : config.groups) names += group.name + " ";
  CHECK(names == "decode-0 decode-1 prefill-0 decode-2 ");
  CHECK(config.groups[1].kv_tokens == 512);
  CHECK_FALSE(config.groups[3].kv_tokens);
  CHECK(config.where("model.path") == "/site/a.toml:2");
  CHECK(config.where("group.decode-1.kv_tokens") == "/site/a.toml:6");
  CHECK(config.where("group.decode-2") == "/site/a.toml:9");
  CHECK(config.where("group.decode-2.kv_tokens") == "/site/a.toml");
}

TEST_CASE("a group with no name takes the lowest number that is free") {
  const Config config = parse(model + R"(
    [[group]]
    role = "mixed"
    replicas = 2
    [[group]]
    role = "mixed"
    name = "mixed-1"
    [[group]]
    role = "decode"
    name = "east"
    replicas = 1)");
  std::vector<std::string> names;
  for (const Group& group : config.groups) names.push_back(group.name);
  CHECK(names == std::vector<std::string>{"mixed-0", "mixed-2", "mixed-1", "east-0"});
}

TEST_CASE("a name or a tenant that cannot work is refused") {
  const std::string group = "[[group]]\nrole = 'mixed'\nname = ";
  const std::string tenant = "[[tenant]]\nkey_file = 'k'\nname = ";
  for (const auto& mistake : std::vector<std::pair<std::string, std::string>>{
           {group + "'front'", "baton's own actors"},
           {group + "'a/b'", "a letter or digit"},
           {group + "'a'\n" + group + "'a'", "two groups are named"},
           {"[[node]]\nname = 'a'\n" + group + "'a'", "a group and a node are both named"},
           {tenant + "'a b'", "a letter or digit"},
           {tenant + "'a'\n" + tenant + "'a'", "two tenants are named"},
           {tenant + "'a'\nweight = 0", "a number from 0.001"},
           {tenant + "'a'\nweight = nan", "a number from 0.001"},
           {"[[tenant]]\nname = 'a'", "needs a key_file"},
           {"[tenant]\nname = 'a'", "did you mean [[tenant]]"}}) {
    const std::string error = error_of(model + "\n" + mistake.first);
    CHECK_MESSAGE(error.find(mistake.second) != std::string::npos, error);
  }
}

TEST_CASE("a byte-order mark and CRLF change nothing") {
  const Config config = parse("\xEF\xBB\xBF[model]\r\npath = \"x\"\r\n\r\n[server]\r\nport = 7 # é\r\n");
  CHECK(config.server.port == 7);
  CHECK(config.where("server.port") == "/site/a.toml:5");
}

TEST_CASE("sizes mean what they say, and storage is beside the file") {
  const std::string start = "[model]\npath = 'm'\n[hicache]\nstorage_dir = 'kv'\nhost_size = ";
  const auto hicache_of = [&](const char* size) {
    return parse_config(start + size, "/site/a.toml").hicache;
  };
  CHECK(hicache_of("'300GB'").host_size == 300'000'000'000);
  CHECK(hicache_of("'1.5 GiB'").host_size == 1'610'612'736);
  CHECK(hicache_of("'300 GB'").host_size == 300'000'000'000);
  CHECK(hicache_of("' 300\u00A0GB '").host_size == 300'000'000'000);
  CHECK(hicache_of("'300GiB'").host_size == 322'122'547'200);
  CHECK(hicache_of("'64mb'").storage_size == 256'000'000);
  CHECK(hicache_of("'1KB'").storage_dir == "/site/kv");
}

TEST_CASE("a size that could mean two things is refused with both") {
  const auto error_for = [](const char* size) { return error_of(model + "[hicache]\nhost_size = " + size); };
  CHECK(error_for("'300G'").ends_with(
      R"(could be "300GB", in powers of 1000, or "300GiB", in powers of 1024)"));
  CHECK(error_for("'300Gi'").ends_with(R"(did you mean "300GiB"?)"));
  CHECK(error_for("'300'").ends_with(R"(did you mean "300GB"?)"));
  CHECK(error_for("'1,500 GB'").ends_with("a comma could mark decimals or thousands, so write 1.5 or 1500"));
  CHECK(error_for("'300 gigs'").ends_with(R"(an example is "300GB")"));
  CHECK(error_of(model + "[admission]\nmax_wait = '1,5s'").ends_with("so write 1.5 or 1500"));
}

TEST_CASE("defaults for requests are JSON objects") {
  CHECK(parse(model + R"(chat_template_kwargs = '{"a": 1}')").model.chat_template_kwargs == R"({"a": 1})");
  for (const char* value : {"'[]'", "'{a: 1}'", "{a = 1}"}) {
    const std::string error = error_of(model + "preferred_sampling_params = " + value);
    CHECK(error.find("must be a JSON object in quotes") != error.npos);
  }
}

TEST_CASE("a default for requests that could not work is refused by its name") {
  const auto names = [](const std::string& line, const char* name) {
    return error_of(model + line).find(name) != std::string::npos;
  };
  CHECK(names(R"(preferred_sampling_params = '{"temprature": 0}')", "sets \"temprature\""));
  CHECK(names(R"(preferred_sampling_params = '{"regex": "("}')", "sets \"regex\""));
  CHECK(names(R"(chat_template_kwargs = '{"tools": []}')", "sets tools"));
  CHECK(names(R"(chat_template_kwargs = '{"chat_template": "x"}')", "sets chat_template"));
  CHECK(names(R"(chat_template_kwargs = '{"thinking": "false"}')", "true or false"));
}

TEST_CASE("the keys for templates and parsers") {
  const Model defaults = parse(model).model;
  CHECK(defaults.chat_template.empty());
  CHECK(defaults.tool_call_parser == "auto");
  CHECK(defaults.reasoning_parser == "auto");
  CHECK(defaults.sampling_defaults == "model");
  const Config config = parse(model + R"(chat_template = "my modèl/chat.jinja"
    tool_call_parser = "deepseekv4"
    reasoning_parser = "none"
    sampling_defaults = "openai")");
  CHECK(config.model.chat_template == "/site/my modèl/chat.jinja");
  CHECK(config.model.tool_call_parser == "deepseekv4");
  CHECK(config.model.reasoning_parser == "none");
  CHECK(config.model.sampling_defaults == "openai");
}

TEST_CASE("the keys of the front door") {
  const Config config = parse(model + R"([server]
    api_key = "sk-one"
    admin_api_key = "sk-two"
    max_body_size = "64 MiB"
    max_connections = 100
    header_timeout = "2s"
    body_timeout = "3m"
    keep_alive_interval = "15s"
    incremental_streaming_output = true)");
  CHECK(config.server.api_key == "sk-one");
  CHECK(config.server.admin_api_key == "sk-two");
  CHECK(config.server.max_body_size == 64 << 20);
  CHECK(config.server.max_connections == 100);
  CHECK(config.server.header_timeout == 2s);
  CHECK(config.server.body_timeout == 3min);
  CHECK(config.server.keep_alive_interval == 15s);
  CHECK(config.server.incremental_streaming_output);
  CHECK(parse(model + "[server]\nkeep_alive_interval = '0s'").server.keep_alive_interval == 0s);
}

TEST_CASE("without its secrets, a config keeps all else") {
  const std::string rest = model + "[[group]]\nrole = 'mixed'\nmem_fraction = 0.78\n";
  for (const char* server :
       {"[server]\nport = 7\napi_key = 'hush1'\n# admin_api_key = 'hush3'\nadmin_api_key = 'hush2' # hush4\n",
        "server = {api_key = 'hush1', port = 7, admin_api_key = 'hush2'}\n",
        "\xEF\xBB\xBFserver.port = 7\r\nserver.\"api_key\" = '''\r\nhush1'''\r\n"}) {
    REQUIRE(parse(server + rest).server.api_key == "hush1");
    const std::string text = without_secrets(server + rest);
    CHECK(text.find("hush") == std::string::npos);
    const Config config = parse(text);
    CHECK(config.server.port == 7);
    CHECK(config.model.path == "org/name");
    CHECK(config.groups.at(0).mem_fraction == 0.78);
  }
  CHECK(parse(without_secrets(model)).model.path == "org/name");
}

TEST_CASE("a mistake in the line of a key does not show the key") {
  for (const char* line : {"api_key = sk-97531", "api_key = 97531", "admin_api_key = [97531]",
                           "api_key = 97531975319753197531975", "api_key = 'sk-97531", "api_key: sk-97531",
                           "API-KEY = sk-97531", "apikey = 'sk-97531'", "api_key = 'sk-97531 '",
                           "api_key = 'sk-97531é'", "api_key = 'a'\napi_key = 'sk-97531'"}) {
    const std::string error = error_of(model + "[server]\n" + line);
    CHECK_MESSAGE(error.starts_with("a.toml:"), line);
    CHECK_MESSAGE(error.find("97531") == std::string::npos, error);
  }
}

struct Mistake {
  const char* text;  // Follows the two lines of `model`.
  const char* message;
};

const Mistake mistakes[] = {
    {"kv_dtpye = 1", R"(3: unknown key "kv_dtpye" in [model]; did you mean "kv_dtype"?)"},
    {"port = 1", R"(3: unknown key "port" in [model]; it belongs in [server])"},
    {"[[tenant]]\napi_key = 'k'",
     R"(4: unknown key "api_key" in [[tenant]]; a tenant's keys are in its key_file)"},
    {"max-wait = 1", R"(3: unknown key "max-wait" in [model]; did you mean "max_wait" in [admission]?)"},
    {"[server]\nzzz = 1",
     R"(4: unknown key "zzz" in [server]; its keys are host, port, admin_host, admin_port, drain_timeout, )"
     "api_key, api_key_file, admin_api_key, admin_api_key_file, cors_origins, tls_certificate, tls_key, "
     "max_body_size, max_request_memory, "
     "max_connections, header_timeout, body_timeout, "
     "keep_alive_interval, incremental_streaming_output, sglang_compatible, response_store_size, "
     "otlp_endpoint, otlp_sample_share"},
    {"[server]\notlp_endpoint = 'collector:4318'",
     R"(4: server.otlp_endpoint must be the URL of a collector's OTLP/HTTP receiver, such as "http://127.0.0.1:4318")"},
    {"[server]\notlp_endpoint = 'https://me:secret@collector'",
     "4: server.otlp_endpoint may have no user and no query; put credentials in the variable "
     "OTEL_EXPORTER_OTLP_HEADERS"},
    {"[server]\notlp_endpoint = 'http://[::1]:70000/otlp'",
     "4: server.otlp_endpoint must have a port from 1 to 65535"},
    {"[[group]]\ntp_size = 2", R"(4: unknown key "tp_size" in [[group]]; did you mean "tp"?)"},
    {"[sevrer]", R"(3: unknown table "sevrer"; did you mean [server]?)"},
    {"[[groups]]", R"(3: unknown table "groups"; did you mean [[group]]?)"},
    {"[decode]", R"(3: unknown table "decode"; did you mean [[group]] with role = "decode"?)"},
    {"[group]", "3: each group is a table with double brackets; did you mean [[group]]?"},
    {"[[server]]", "3: server must be one table, written [server] with its keys below"},
    {"[hicache]", R"(3: hicache.host_size is required, such as "8GB")"},
    {"[hicache]\nhost_size = 300",
     R"(4: hicache.host_size must be a size with a unit (B, kB, MB, GB, TB, or KiB to TiB), not 300; did you mean "300GB"?)"},
    {"[hicache]\nhost_size = '-1GB'", R"(4: hicache.host_size must be from 1B to 100000TB, not "-1GB")"},
    {"[hicache]\nhost_size = '1GB'\nstorage_size = '1TB'", "5: hicache.storage_size needs a storage_dir"},
    {"[cluster]\nprefix_cache = false\n[hicache]", "5: [hicache] needs cluster.prefix_cache, which is false"},
    {"name = 3", "3: model.name must be text in quotes, not 3"},
    {"name = ''", "3: model.name must not be empty"},
    {R"(name = "a\nb")", R"(3: model.name holds a control character; a backslash is written \\)"},
    {"kv_dtype = 'bf61'",
     R"(3: model.kv_dtype must be one of "bf16", "f32", "fp8", not "bf61"; did you mean "bf16"?)"},
    {"[server]\nport = 65536", "4: server.port must be a whole number from 0 to 65535, not 65536"},
    {"[server]\nport = 80.0", "4: server.port must be a whole number from 0 to 65535, not 80.0"},
    {"[server]\nport = '80'",
     R"(4: server.port must be a whole number from 0 to 65535, not "80"; it takes no quotes)"},
    {"[admission]\nenabled = []", "4: admission.enabled must be true or false, not an array"},
    {"[admission]\nmax_wait = 10",
     R"(4: admission.max_wait must be a duration with a unit (ms, s, m or h), not 10; did you mean "10s"?)"},
    {"[recovery]\nwatchdog = '5'",
     R"(4: recovery.watchdog must be a duration with a unit (ms, s, m or h), not "5"; did you mean "5s"?)"},
    {"[recovery]\nwatchdog = '-1s'", R"(4: recovery.watchdog must be from 1ms to 1000h, not "-1s")"},
    {"[recovery]\nwatchdog = 'nans'", R"(4: recovery.watchdog must be from 1ms to 1000h, not "nans")"},
    {"reasoning_parser = 'qwen3'",
     R"(3: model.reasoning_parser must be one of "auto", "none", "think", "gemma4", "gpt-oss", not "qwen3")"},
    {"[server]\napi_key = ''", "4: server.api_key must not be empty"},
    {"[server]\napi_key = 'Bearer sk'", "4: server.api_key must be ASCII, without spaces"},
    {"[server]\nmax_body_size = '1kB'",
     R"(4: server.max_body_size must be from 1024B to 100000TB, not "1kB")"},
    {"[server]\nmax_connections = 0",
     "4: server.max_connections must be a whole number from 1 to 1000000, not 0"},
    {"[server]\nheader_timeout = '0s'", R"(4: server.header_timeout must be from 1ms to 1000h, not "0s")"},
    {"[[group]]\ngpus = 1",
     "4: group.gpus must be a list of whole numbers from 0 to 1023, such as [0, 1], not 1"},
    {"[[group]]\ngpus = [0, -1]",
     "4: group.gpus must be a list of whole numbers from 0 to 1023, such as [0, 1], not [0, -1]"},
    {"[[group]]\nrole = 'mixed'\ndevice = 'cpu'\ngpus = [0]",
     R"(6: group.gpus is set, but group.device is "cpu")"},
    {"[[group]]\nrole = 'mixed'\ntp = 2\ngpus = [0, 1, 2]",
     "6: group.gpus names 3 GPUs, but needs one for each of 2 ranks (tp times replicas); ranks may share "
     "one, as in [0, 0]"},
    {"[[group]]\nrole = 'mixed'\ndevice = 'dummy'\ngpus = [0]",
     R"(6: group.gpus is set, but group.device is "dummy")"},
    {"[[group]]\nrole = 'prefill'\ndevice = 'dummy'\n[[group]]\nrole = 'decode'",
     R"(6: group.device must be "dummy" in every group, or in none)"},
    {"[[group]]\nrole = 'mixed'\ndummy_step_time = '5ms'",
     R"(5: group.dummy_step_time is set, but group.device is not "dummy")"},
    {"[[group]]\ntp = 3", "4: group.tp must be one of 1, 2, 4, 8, not 3"},
    {"[[group]]\nmem_fraction = nan",
     "4: group.mem_fraction must be a number above 0 and at most 1, such as 0.85, not nan"},
    {"[[group]]\ntp = 2", R"(3: group.role is required: one of "prefill", "decode", "mixed")"},
    {"[[group]]\nrole = 'mixed'\nmem_fraction = 1\nkv_tokens = 9",
     "6: group.kv_tokens and group.mem_fraction both size the KV pool; keep one of them"},
    {"[[group]]\nrole = 'prefill'",
     R"(3: no [[group]] has role = "decode"; a cluster needs a mixed group, or both a prefill and a decode group)"},
    {"[node]\nname = 'a'", "3: each node is a table with double brackets; did you mean [[node]]?"},
    {"[[node]]\nport = 1", "3: node.name is required"},
    {"[[node]]\nname = 'a'\nfront = false",
     "5: no [[node]] has front = true, so nothing would take requests"},
    {"[[node]]\nname = 'a'\n[[node]]\nname = 'b'\nport = 1\napi_port = 2",
     "8: node.api_port needs front = true"},
    {"[cluster]\netcd = ['http://10.0.0.1']",
     R"(4: cluster.etcd has "http://10.0.0.1", but plain http is only for loopback; use https)"},
    {"[cluster]\netcd = ['https://me:secret@host']",
     "4: cluster.etcd has a URL with a user in it; use etcd_user and etcd_password_file"},
    {"[cluster]\netcd = ['https://host']",
     "4: cluster.etcd elects one [[node]] to coordinate, and the config has none; one host needs no etcd"},
    {"[cluster]\netcd = ['https://host']\netcd_user = 'me'",
     "5: cluster.etcd_user needs cluster.etcd_password_file"},
    {"[speculation]\nenabled = false",
     R"(4: unknown key "enabled" in [speculation]; method = "off" turns it off)"},
    {"[speculation]\nmethod = 'draft'",
     R"(4: speculation.method = "draft" needs a draft_model, which is a folder or a hub name)"},
    {"[speculation]\nmethod = 'suffix'\ndraft_model = 'small'",
     R"(5: speculation.draft_model is set, but method = "suffix" uses no draft model; remove it, or set )"
     R"(method = "draft")"},
    {"[speculation]\ndraft_model = 'small'\nmethod = 'MTP'",
     R"(4: speculation.draft_model is set, but method = "mtp" uses no draft model; remove it, or set )"
     R"(method = "draft")"},
    {"[[node]]\nname = 'a'\n[[node]]\nname = 'a'", R"(6: two nodes are named "a")"},
    {"[[node]]\nname = 'a'\n[[node]]\nname = 'b'",
     "5: nodes a and b are both at 127.0.0.1:30200; give each a host or a port of its own"},
    {"[[node]]\nname = 'a'\n[[node]]\nname = 'b'\nhost = 'gpu-2'",
     "3: node a is at 127.0.0.1, where other hosts cannot reach it; set its host"},
    {"[[node]]\nname = 'gpu-1'\n[[group]]\nrole = 'mixed'\nnode = 'gpu1'",
     R"(7: no [[node]] is named "gpu1"; did you mean "gpu-1"?)"},
    {"[[node]]\nname = 'a'\n[[node]]\nname = 'b'\nport = 1\n[[group]]\nrole = 'mixed'",
     "8: mixed-0 needs a [[group]] whose node is one of a, b"},
    {"[[node]]\nname = 'a'\n[[node]]\nname = 'b'\nport = 1\n[[group]]\nrole = 'mixed'\nnode = 'a'",
     R"(5: no [[group]] has node = "b"; only a node that runs the front may have none)"},
};

TEST_CASE("a mistake names its file, line and key, and what was meant") {
  for (const Mistake& mistake : mistakes) {
    CHECK(error_of(model + mistake.text) == std::string("a.toml:") + mistake.message);
  }
  CHECK(error_of("").starts_with("a.toml: model.path is required"));
  CHECK(error_of("\n[model]").starts_with("a.toml:2: model.path is required"));
  CHECK(error_of("path = 'x'") == R"(a.toml:1: unknown key "path" outside any table; it belongs in [model])");
}

TEST_CASE("one run reports every mistake, in the order of the file") {
  const std::string text =
      "name = 3\n[server]\nport = 'x'\nhost = 1\n[[group]]\nrole = 'prefill'\ntp = 3\n"
      "[[group]]\ntp = 1\n[[node]]\nname = ''\n[sevrer]";
  std::istringstream error(error_of(model + text));
  std::string places;
  for (std::string line; std::getline(error, line);) places += line.substr(0, line.find(' '));
  CHECK(places == "a.toml:3:a.toml:5:a.toml:6:a.toml:9:a.toml:10:a.toml:13:a.toml:14:");
}

TEST_CASE("a choice may be written in capitals") {
  const Config config =
      parse(model + "kv_dtype = 'FP8'\n[[group]]\nrole = 'PREFILL'\n[[group]]\nrole = 'Decode'");
  CHECK(config.model.kv_dtype == "fp8");
  CHECK(config.groups.at(0).name == "prefill-0");
  CHECK(config.groups.at(1).role == Role::decode);
}

TEST_CASE("a syntax error shows its line") {
  const std::string bare = error_of(model + "[admission]\nmax_wait = 10s\n");
  CHECK(bare.starts_with(R"(a.toml:4: cannot read "max_wait = 10s": )"));
  CHECK(bare.ends_with(R"(go in quotes, as in "10s")"));
  CHECK(error_of(model + "path = 'again'").starts_with(R"(a.toml:3: cannot read "path = 'again'")"));
  CHECK(error_of(model + "name = 'caf\xE9'").ends_with("save the file as UTF-8"));
  for (const char* text :
       {"[", "[=]", "[[", "[[]]", "[.]", "[\n", "[#", "a.=1", "a = [,]", "a = {=}", "a = 1979-"}) {
    CHECK(error_of(model + text).starts_with("a.toml:3: cannot read"));
  }
}

TEST_CASE("what an editor or a web page did to a file is named") {
  CHECK(error_of(model + "name =\u00A0'm'").ends_with("it has a no-break space; write a plain one"));
  CHECK(error_of(model + "name = “m”").ends_with("it has curly quotes; write straight ones"));
  CHECK(error_of("```toml\n" + model).ends_with("a Markdown fence is not part of a config"));
  CHECK(error_of("[model]\rpath = 'm'\r").ends_with("save the file with LF or CRLF"));
  CHECK(error_of(std::string("[\0m\0", 4)).ends_with("save the file as UTF-8"));
}

TEST_CASE("a file that cannot be a config is refused with the cause") {
  CHECK_THROWS_WITH(load_config("/absent.toml"),
                    "/absent.toml: cannot read the config file: No such file or directory");
  CHECK_THROWS_WITH(load_config("/"), "/: cannot read the config file: Is a directory");
  CHECK_THROWS_WITH(load_config("/dev/zero"), "/dev/zero: a config file is at most 64 KiB");
}

TEST_CASE("deeply dotted keys do not overflow the stack") {
  std::string parts;
  for (int part = 0; part < 4096; ++part) parts += "a.";
  CHECK(error_of(parts + "a = 1").starts_with(R"(a.toml:1: unknown table "a")"));
  CHECK(error_of(parts + "a.a = 1") == "a.toml: a config file has at most 4096 dots");
}

TEST_CASE("a node sees its own groups, and has a state_dir of its own") {
  const Config config = for_node(load_config(BATON_SOURCE "/config/three-nodes.toml"), "decode");
  CHECK(config.is_worker());
  REQUIRE(config.groups.size() == 1);
  CHECK(config.groups[0].name == "decode-0");
  CHECK(config.other_groups.at(0).node == "prefill");
  CHECK(config.cluster.state_dir.string().ends_with("/config/state/decode"));
}

TEST_CASE("a node's name cannot leave its folder") {
  CHECK(error_of(model + "[[node]]\nname = '../a'")
            .starts_with("a.toml:4: node.name must be a letter or digit"));
}

TEST_CASE("the examples load") {
  CHECK(load_config(BATON_SOURCE "/config/local.toml").groups.size() == 2);
  CHECK(load_config(BATON_SOURCE "/config/mixed.toml").groups.at(0).name == "mixed-0");
  CHECK(load_config(BATON_SOURCE "/config/tp4.toml").groups.at(1).tp == 4);
}

TEST_CASE("the manual lists every key") {
  std::ostringstream manual;
  manual << std::ifstream(BATON_SOURCE "/docs/configuration.md").rdbuf();
  for (const Key& key : schema()) {
    const std::string row = "| `" + std::string(key.name) + "` |";
    CHECK_MESSAGE(manual.str().find(row) != std::string::npos, row);
  }
}

}  // namespace
}  // namespace baton::config
