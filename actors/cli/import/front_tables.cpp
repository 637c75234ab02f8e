#include <fmt/core.h>

#include <algorithm>

#include "actors/cli/import/keys.hpp"
#include "actors/cli/import/tables.hpp"
#include "config/nodes.hpp"

namespace baton::sglang {
namespace {

constexpr std::int64_t million = 1'000'000;

std::string seconds_of(const Setting& setting) {
  return fmt::format("{}s", setting.number());
}

std::string without_brackets(const std::string& host) {
  return matches(host, "\\[*\\]") ? host.substr(1, host.size() - 2) : host;
}

// Gives the host, or nothing if it is baton's default.
std::string set_host(Table& table, Setting& host, const Word& address, const Process& front,
                     std::vector<std::string>& warnings) {
  // As in --host $(hostname -i), on a host that ssh names.
  Word known = has_unknown(address) ? front.surroundings.host : without_brackets(address);
  if (known.empty() || has_unknown(known)) {
    table.add("host", std::string("127.0.0.1"), "Fill in: it was " + excerpt(address));
    warnings.push_back(
        host.place.text() + ": the address " + excerpt(address) +
        " is not in the text, so baton will listen on 127.0.0.1 until you fill in server.host");
    return {};
  }
  table.set("host", known, host);
  return known;
}

// As in -p 8000:30000 or -p 127.0.0.1:8000:30000.
std::string set_published_address(Table& table, const Word& published, const Process& front,
                                  std::vector<std::string>& warnings) {
  const std::size_t colon = published.rfind(':');
  Setting address{
      .written = "the published port", .values = {published.substr(colon + 1)}, .place = front.place};
  std::string host = set_host(
      table, address, colon == published.npos ? "0.0.0.0" : published.substr(0, colon), front, warnings);
  table.set("port", address.whole(), address, "As the container published it.");
  return host;
}

std::string set_address(Table& table, Process& front, std::vector<std::string>& warnings) {
  Setting* flag = front.take("--host");
  Setting* port = front.take("--port");
  const auto& ports = front.surroundings.ports;
  const auto published = ports.find(port != nullptr ? port->word() : default_port);
  if (published != ports.end()) return set_published_address(table, published->second, front, warnings);
  std::string host;
  if (flag != nullptr) {
    host = set_host(table, *flag, flag->word(), front, warnings);
  } else if (front.role == Role::router) {
    host = "0.0.0.0";
    table.add("host", host, "The router's default.");
  }
  if (port != nullptr) table.set("port", port->whole(), *port);
  return host;
}

void set_tls(Table& table, Process& front) {
  const bool is_router = front.role == Role::router || front.find("--tls-cert-path") != nullptr;
  Setting* certificate = front.take(is_router ? "--tls-cert-path" : "--ssl-certfile");
  Setting* key = front.take(is_router ? "--tls-key-path" : "--ssl-keyfile");
  if (certificate == nullptr && key == nullptr) return;
  if (certificate == nullptr || key == nullptr)
    (key == nullptr ? certificate : key)->fail("is only half of a pair; TLS needs a certificate and its key");
  for (const auto& [name, setting] : {std::pair{"tls_certificate", certificate}, {"tls_key", key}}) {
    const std::string path = front.host_path(setting->text());
    table.set(name, path, *setting, matches(path, "[/~]*") ? "" : "Relative to this file.");
  }
}

void set_origins(Table& table, std::vector<Process>& processes) {
  for (Setting* flag : take_all(processes, "--cors-allowed-origins")) {
    config::Value::Texts origins;
    for (std::size_t index = 0; index < flag->values.size(); ++index) origins.push_back(flag->text(index));
    table.set("cors_origins", origins, *flag);
  }
}

void set_admin_address(Table& table, std::vector<Process>& processes) {
  for (Setting* host : take_all(processes, "--prometheus-host")) {
    table.set("admin_host", without_brackets(host->text()), *host,
              "The status page is here too, with no key.");
  }
  for (Setting* port : take_all(processes, "--prometheus-port")) {
    table.add("admin_host", std::string("127.0.0.1"),
              "The router's was 0.0.0.0, but the status page is here too.");
    table.set("admin_port", port->whole(), *port);
  }
}

// SGLang sends OTLP over gRPC unless a variable says otherwise. A collector takes HTTP on another port.
void set_otlp_endpoint(Table& table, Process& process) {
  Setting* enabled = process.take("--enable-trace");
  Setting* given = process.take("--otlp-traces-endpoint");
  if (enabled == nullptr) return;
  Setting* protocol = process.take("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL");
  std::string url = given == nullptr ? "localhost:4317" : given->text();
  if (url.find_first_of("@?") != std::string::npos) {
    given->remark = "Set server.otlp_endpoint, and put the credentials in OTEL_EXPORTER_OTLP_HEADERS.";
    return;
  }
  if (url.find("://") == std::string::npos) url.insert(0, "http://");
  std::string note;
  if (url.ends_with('/')) url.pop_back();
  if (url.ends_with(":4317")) {
    url.back() = '8';
    note = "baton sends OTLP over HTTP, so this is 4318 and not gRPC's 4317.";
  } else if (protocol == nullptr || protocol->text() != "http/protobuf") {
    note = "SGLang sent gRPC here. Change it to where the collector takes OTLP over HTTP.";
  }
  table.set("otlp_endpoint", url, given == nullptr ? *enabled : *given, note);
}

}  // namespace

Table server_table(std::vector<Process>& processes, std::vector<std::string>& warnings) {
  Table table("server");
  std::string host;
  if (processes.front().role == Role::router || processes.size() == 1) {
    host = set_address(table, processes.front(), warnings);
  } else {
    warnings.emplace_back("no command starts a router, so baton will listen on its default, 127.0.0.1:30000");
  }
  table.add("sglang_compatible", true, "The API answers as SGLang's did.");
  set_keys(table, processes, warnings);
  if (!host.empty() && !config::is_loopback(host) && !table.has("api_key") && !table.has("api_key_file")) {
    warnings.push_back(
        "as SGLang did, baton will listen on " + excerpt(host) +
        " with no API key, so anyone who can reach it may ask; set server.api_key_file to close it");
  }
  set_tls(table, processes.front());
  set_origins(table, processes);
  set_admin_address(table, processes);
  for (Setting* grace : take_all(processes, "--shutdown-grace-period-secs")) {
    table.set("drain_timeout", seconds_of(*grace), *grace);
  }
  for (Setting* size : take_all(processes, "--max-payload-size")) {
    table.set("max_body_size", fmt::format("{}B", size->whole()), *size);
  }
  for (Setting* flag : take_all(processes, "--incremental-streaming-output")) {
    table.set("incremental_streaming_output", true, *flag);
  }
  for (Process& process : processes) set_otlp_endpoint(table, process);
  return table;
}

Table cluster_table(std::vector<Process>& processes) {
  Table table("cluster");
  const auto caches = [](Process& process) {
    const bool prefills = process.role == Role::prefill || process.role == Role::mixed;
    return prefills && process.find("--disable-radix-cache") == nullptr;
  };
  const bool any_caches = std::ranges::any_of(processes, caches);
  for (Setting* flag : take_all(processes, "--disable-radix-cache")) {
    if (any_caches) {
      flag->remark = "cluster.prefix_cache is for all groups, and another server had its cache on.";
    } else {
      table.set("prefix_cache", false, *flag);
    }
  }
  for (Setting* format : take_all(processes, "--log-requests-format")) {
    table.set("log_format", format->text(), *format);
  }
  return table;
}

Table admission_table(std::vector<Process>& processes) {
  Table table("admission");
  for (const char* name : {"--queue-size", "--max-queued-requests"}) {
    for (Setting* size : take_all(processes, name)) {
      table.set("max_queued_requests", size->clamp(size->whole(), 0, million), *size,
                "For the whole cluster, and always in force.");
    }
  }
  for (const char* name : {"--queue-timeout-secs", "SGLANG_REQ_WAITING_TIMEOUT"}) {
    for (Setting* timeout : take_all(processes, name)) {
      if (timeout->number() > 0) {
        table.set("max_wait", seconds_of(*timeout), *timeout);
      } else {
        timeout->remark = "admission.max_wait always bounds the wait.";
      }
    }
  }
  if (std::ranges::count(processes, Role::decode, &Process::role) > 0)
    table.add("max_token_gap", std::string("0s"),
              "As in SGLang, decode never helps prefill. The default is 100ms.");
  return table;
}

Table recovery_table(std::vector<Process>& processes) {
  Table table("recovery");
  for (Setting* flag : take_all(processes, "--disable-retries")) {
    table.set("max_attempts", std::int64_t{1}, *flag, "This turns failover off.");
  }
  for (Setting* retries : take_all(processes, "--retry-max-retries")) {  // The first try counts among them.
    table.set("max_attempts", retries->clamp(retries->whole(), 1, million), *retries);
  }
  return table;
}

}  // namespace baton::sglang
