// The API port's certificate and key, checked and loaded, with the rules of its TLS.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

struct ssl_ctx_st;  // NOLINT(readability-identifier-naming): OpenSSL names it.

namespace baton::http {

// The texts of the two PEM files.
struct TlsPair {
  static constexpr std::size_t largest_file = 256 << 10;

  // Both in one text, for a SharedText. No file may hold a zero byte.
  std::string joined() const { return certificates + '\0' + key; }
  static TlsPair split(std::string_view joined);

  bool operator==(const TlsPair&) const = default;

  std::string certificates;  // The server's own, and then those of the authorities between it and a root.
  std::string key;
};

// The message follows the name of the file at fault, as in "holds no certificate". It never shows a key.
class TlsPairError : public std::runtime_error {
 public:
  TlsPairError(bool is_in_key, const std::string& problem)
      : std::runtime_error(problem), is_in_key(is_in_key) {}

  bool is_in_key;
};

class TlsContext {
 public:
  // Throws TlsPairError.
  explicit TlsContext(const TlsPair& pair);

  ssl_ctx_st* handle() const { return context_.get(); }

  // Of the server's own certificate.
  std::chrono::sys_seconds valid_from() const;
  std::chrono::sys_seconds valid_until() const;

 private:
  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace baton::http
