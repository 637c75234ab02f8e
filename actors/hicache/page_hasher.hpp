// Computes page keys from tokens. Only edges include this file, because cores never see tokens.
//
// A key is the SHA-256, cut to 128 bits, of a secret, the previous page's key and the page's tokens. Without
// the secret, a client cannot construct a collision, and nobody can test a guess at the tokens behind a key.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "messages/page_key.hpp"
#include "model/sampling/token.hpp"

namespace baton::actors {

class PageHasher {
 public:
  // The secret also covers everything else that decides a page's bytes, such as the weights. An empty secret
  // turns the cache off. With `covers_next_token`, a page is full only once the token after it is known, and
  // its key covers that token too.
  PageHasher(std::string secret, int page_tokens, bool covers_next_token = false)
      : secret_(std::move(secret)),
        page_tokens_(page_tokens),
        key_tokens_(page_tokens + (covers_next_token ? 1 : 0)) {}

  PageHasher with_secret(std::string secret) const {
    return {std::move(secret), page_tokens_, key_tokens_ > page_tokens_};
  }

  bool is_on() const { return !secret_.empty(); }

  // The parent key of a request's first page.
  msg::PageKey root(std::string_view salt) const;

  // The keys of the full pages among `tokens`, concatenated as in a message. The first page follows `parent`.
  std::string keys(msg::PageKey parent, std::span<const model::Token> tokens) const;

  const std::string& secret() const { return secret_; }
  int page_tokens() const { return page_tokens_; }
  int key_tokens() const { return key_tokens_; }

 private:
  msg::PageKey hash(const std::string& text) const;

  std::string secret_;
  int page_tokens_;
  int key_tokens_;  // How many tokens a key covers.
};

// Follows one sequence on a rank, and computes the key of each page that its generated tokens fill.
class KeyChain {
 public:
  // `keys` are the keys of the tokens that the sequence starts with. `root` and `keys` are empty if the cache
  // is off.
  KeyChain(PageHasher hasher, const std::string& root, const std::string& keys)
      : hasher_(std::move(hasher)), known_(root + keys) {}

  // If the last of `tokens` fills a page, returns that page's key. Otherwise returns an empty string.
  std::string extend(std::span<const model::Token> tokens);

 private:
  PageHasher hasher_;
  std::string known_;
};

std::string sha256(std::string_view bytes);
// The first 64 bits of sha256().
std::uint64_t short_sha256(std::string_view bytes);

}  // namespace baton::actors
