// Makes page keys. For the edges; no core includes this.
//
// A key is SHA-256, cut to 128 bits, of a secret, the key before it and the page's tokens. Without the secret
// a client cannot aim for a collision, and nobody can test a guess at the tokens behind a key.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "messages/page_key.hpp"
#include "model/sampling/token.hpp"

namespace baton::actors {

class PageHasher {
 public:
  // The secret also stands for whatever else decides a page's bytes. An empty one turns the cache off.
  PageHasher(std::string secret, int page_tokens) : secret_(std::move(secret)), page_tokens_(page_tokens) {}

  bool is_on() const { return !secret_.empty(); }

  // What comes before a request's first page.
  msg::PageKey root(std::string_view salt) const;

  // The keys of the full pages among `tokens`, as a message holds them. The first page follows `parent`.
  std::string keys(msg::PageKey parent, std::span<const model::Token> tokens) const;

  const std::string& secret() const { return secret_; }
  int page_tokens() const { return page_tokens_; }

 private:
  msg::PageKey hash(const std::string& text) const;

  std::string secret_;
  int page_tokens_;
};

// Follows one sequence on a device, to name the pages that its own tokens fill.
class KeyChain {
 public:
  // `keys` are those of the tokens that it starts with. Both are empty if the cache is off.
  KeyChain(PageHasher hasher, const std::string& root, const std::string& keys)
      : hasher_(std::move(hasher)), known_(root + keys) {}

  // The key of the page that the last of `tokens` fills, if it fills one.
  std::string extend(std::span<const model::Token> tokens);

 private:
  PageHasher hasher_;
  std::string known_;
};

std::string sha256(std::string_view bytes);

}  // namespace baton::actors
