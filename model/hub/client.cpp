#include "model/hub/client.hpp"

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <ctime>
#include <exception>
#include <map>

#include "model/hub/authorities.hpp"

namespace baton::model {
namespace {

constexpr std::size_t longest_name = 200;

std::optional<std::uint64_t> leading_number(std::string_view text) {
  std::uint64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) return std::nullopt;
  return number;
}

std::string_view trim(std::string_view text, std::string_view padding) {
  text.remove_prefix(std::min(text.find_first_not_of(padding), text.size()));
  return text.substr(0, text.find_last_not_of(padding) + 1);
}

}  // namespace

// The last response of a chain of redirects, with the hub's own "x-" headers from earlier in the chain.
struct HubClient::Response {
  std::uint64_t status = 0;
  std::map<std::string, std::string> headers;  // By name, in lower case.
  const Sink* sink = nullptr;                  // Null for HEAD.
  std::uint64_t received = 0;
  bool is_cut_short = false;  // We ended the transfer, having seen enough.
  std::exception_ptr sink_failure;

  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }

  std::string etag() const {
    const std::string tag = header(headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
    return std::string(trim(std::string_view(tag).substr(tag.starts_with("W/") ? 2 : 0), "\""));
  }

  // The hub's RateLimit header reads `"api";r=0;t=55`: the requests left, and the seconds until it has more.
  // Retry-After holds seconds or a date. Both are rounded down, so a second is added.
  std::optional<std::chrono::seconds> wait_asked_for() const {
    constexpr std::uint64_t a_year = 365ULL * 24 * 3600;
    std::string limit = header("ratelimit");
    std::erase(limit, ' ');
    constexpr std::string_view none_left = ";r=0;t=";
    const std::size_t at = limit.find(none_left);
    const std::string after = status == 429 && at != std::string::npos ? limit.substr(at + none_left.size())
                                                                       : header("retry-after");
    std::optional<std::uint64_t> seconds = leading_number(after);
    if (const std::time_t date = seconds ? -1 : curl_getdate(after.c_str(), nullptr); date >= 0)
      seconds = std::max<std::time_t>(date - std::time(nullptr), 0);
    if (!seconds) return std::nullopt;
    return std::chrono::seconds(std::min(*seconds, a_year) + 1);
  }

  // The hub describes a large file in its redirect, and the storage that it points to may not answer HEAD.
  bool describes_large_file() const {
    return sink == nullptr && status / 100 == 3 && headers.contains("x-linked-size");
  }

  void take_header(std::string_view line) {
    const std::size_t colon = line.find(':');
    if (line.starts_with("HTTP/")) {
      status = leading_number(line.substr(line.find(' ') + 1)).value_or(0);
      std::erase_if(headers, [](const auto& header) { return !header.first.starts_with("x-"); });
    } else if (colon != std::string_view::npos) {
      std::string name(line.substr(0, colon));
      for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
      headers[name] = trim(line.substr(colon + 1), " \t\r\n");
    } else {
      is_cut_short = describes_large_file();
    }
  }

  void take_body(std::string_view bytes) {
    is_cut_short = status != 200 && status != 206;
    if (is_cut_short) return;
    const std::string range = header("content-range");  // "bytes FIRST-LAST/SIZE"
    const std::uint64_t first = leading_number(range.substr(range.find(' ') + 1)).value_or(0);
    try {
      (*sink)(first + received, bytes);
    } catch (...) {
      sink_failure = std::current_exception();  // It must not unwind through libcurl.
      is_cut_short = true;
    }
    received += bytes.size();
  }

  template <void (Response::*take)(std::string_view)>
  static std::size_t callback(char* data, std::size_t, std::size_t length, void* self) {
    auto& response = *static_cast<Response*>(self);
    (response.*take)({data, length});
    return response.is_cut_short ? 0 : length;
  }
};

bool is_plain_name(std::string_view text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  };
  if (text.empty() || text.size() > longest_name) return false;
  if (text.front() == '.' || text.back() == '.' || text.find("..") != std::string_view::npos) return false;
  return std::all_of(text.begin(), text.end(), is_plain);
}

// The cache writes the slash as "--", so the hub forbids that within a name.
bool is_hub_name(std::string_view name) {
  const std::size_t slash = name.find('/');
  if (name.find("--") != std::string_view::npos) return false;
  if (slash == std::string_view::npos) return is_plain_name(name);
  return is_plain_name(name.substr(0, slash)) && is_plain_name(name.substr(slash + 1));
}

bool is_commit_hash(std::string_view revision) {
  return revision.size() == 40 && revision.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

HubClient::HubClient(HubSettings settings, std::string model)
    : settings_(std::move(settings)), model_(std::move(model)), curl_(curl_easy_init(), curl_easy_cleanup) {
  if (!curl_) throw std::runtime_error("libcurl could not start");
}

std::optional<std::string> HubClient::resolve(const std::string& revision, const std::string& name) {
  const Response response = head(revision, name);
  if (response.status == 404 && response.header("x-error-code") == "EntryNotFound") return std::nullopt;
  if (response.status == 404 && revision != "main") {
    throw std::runtime_error(fmt::format("{} has no revision {} on {}; check model.revision", model_,
                                         revision, settings_.endpoint));
  }
  if (response.status != 200 && !response.describes_large_file()) refuse(response, name);
  plain_name(response.etag(), name);
  return is_commit_hash(revision) ? revision : plain_name(response.header("x-repo-commit"), name);
}

std::optional<RemoteFile> HubClient::describe(const std::string& commit, const std::string& name) {
  const Response response = head(commit, name);
  // Mirrors give no error code. Once a commit is known the model exists, so it is the file that does not.
  if (response.status == 404) return std::nullopt;
  if (response.status != 200 && !response.describes_large_file()) refuse(response, name);
  const bool is_large = response.headers.contains("x-linked-size");
  return RemoteFile{.name = name,
                    .commit = commit,
                    .etag = plain_name(response.etag(), name),
                    .size = leading_number(response.header(is_large ? "x-linked-size" : "content-length"))};
}

HubClient::Response HubClient::head(const std::string& revision, const std::string& name) {
  Response response;
  prepare(revision, name, response);
  curl_easy_setopt(curl_.get(), CURLOPT_NOBODY, 1L);
  perform(response);
  return response;
}

std::string HubClient::plain_name(std::string_view text, const std::string& file) const {
  if (is_plain_name(text)) return std::string(text);
  throw std::runtime_error(fmt::format("{} gave no usable commit or ETag for {} of {}; is HF_ENDPOINT a hub?",
                                       settings_.endpoint, file, model_));
}

void HubClient::fetch(const RemoteFile& file, std::uint64_t offset, const Sink& sink) {
  Response response{.sink = &sink};
  prepare(file.commit, file.name, response);
  if (offset > 0) curl_easy_setopt(curl_.get(), CURLOPT_RANGE, fmt::format("{}-", offset).c_str());
  perform(response);
  if (response.status != 200 && response.status != 206) refuse(response, file.name);
}

void HubClient::prepare(const std::string& revision, const std::string& name, Response& response) {
  CURL* curl = curl_.get();
  curl_easy_reset(curl);
  const std::unique_ptr<char, decltype(&curl_free)> escaped(curl_easy_escape(curl, revision.c_str(), 0),
                                                            curl_free);
  const std::string url = fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, model_, escaped.get(), name);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "baton");
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  trust_system_authorities(curl);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, std::min(settings_.timeout_seconds, 10L));
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, settings_.timeout_seconds);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &Response::callback<&Response::take_header>);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &response);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Response::callback<&Response::take_body>);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &response);
  if (!settings_.token.empty()) {
    // libcurl drops the token when a redirect changes the host, port or scheme.
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
  }
}

void HubClient::perform(Response& response) {
  const CURLcode code = curl_easy_perform(curl_.get());
  if (response.sink_failure) std::rethrow_exception(response.sink_failure);
  if (code == CURLE_OK || response.is_cut_short) return;
  const std::string problem =
      fmt::format("cannot download {} from {}: {}", model_, settings_.endpoint, curl_easy_strerror(code));
  if (code == CURLE_SSL_CACERT_BADFILE || code == CURLE_PEER_FAILED_VERIFICATION) {
    throw std::runtime_error(problem +
                             "; install ca-certificates, or name a file of authorities in SSL_CERT_FILE");
  }
  throw TransientHubError(problem);
}

void HubClient::refuse(const Response& response, const std::string& name) const {
  const std::string_view token_advice =
      settings_.token.empty() ? "set HF_TOKEN" : "check that your token (HF_TOKEN) may read it";
  if (response.header("x-error-code") == "GatedRepo") {
    throw std::runtime_error(fmt::format("{0} is gated: accept its terms at {1}/{0} and {2}", model_,
                                         settings_.endpoint, token_advice));
  }
  // Without a valid token, the hub answers 401 for a private model and for a missing one alike.
  const bool is_denied = response.status == 401 || response.status == 403 || response.status == 404;
  if (is_denied && response.sink == nullptr) {
    throw std::runtime_error(
        fmt::format("model {} not found: there is no such folder, and {} answered {}; if it is private, {}",
                    model_, settings_.endpoint, response.status, token_advice));
  }
  const std::string problem = fmt::format("cannot download {} of {}: {} answered {}", name, model_,
                                          settings_.endpoint, response.status);
  if (response.status == 408 || response.status == 429 || response.status >= 500)
    throw TransientHubError(problem, response.wait_asked_for());
  throw std::runtime_error(problem);
}

}  // namespace baton::model
