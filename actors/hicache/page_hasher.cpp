#include "actors/hicache/page_hasher.hpp"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <stdexcept>

namespace baton::actors {

// The hashed text starts with "s" here and with "p" for a page, so no salt can give the key of a page.
msg::PageKey PageHasher::root(std::string_view salt) const {
  return hash("s" + std::string(salt));
}

std::string PageHasher::keys(msg::PageKey parent, std::span<const model::Token> tokens) const {
  std::string keys;
  for (; std::ssize(tokens) >= key_tokens_; tokens = tokens.subspan(page_tokens_)) {
    const auto page = tokens.first(key_tokens_);
    std::string text = "p" + msg::as_field(parent);
    parent = hash(text.append(reinterpret_cast<const char*>(page.data()), page.size_bytes()));
    keys += msg::as_field(parent);
  }
  return keys;
}

msg::PageKey PageHasher::hash(const std::string& text) const {
  const std::string digest = sha256(secret_ + text);
  return msg::keys_in(digest).front();
}

std::string KeyChain::extend(std::span<const model::Token> tokens) {
  const std::ptrdiff_t first = std::ssize(tokens) - hasher_.key_tokens();
  if (known_.empty() || first < 0 || first % hasher_.page_tokens() != 0) return {};
  known_ = hasher_.keys(msg::keys_in(known_).back(), tokens.subspan(first));
  return known_;
}

std::uint64_t short_sha256(std::string_view bytes) {
  std::uint64_t word = 0;
  sha256(bytes).copy(reinterpret_cast<char*>(&word), sizeof word);
  return word;
}

std::string sha256(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  // Looking the algorithm up takes longer than hashing a page.
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  if (EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(digest.data()), nullptr,
                 algorithm, nullptr) != 1)
    throw std::runtime_error("OpenSSL has no SHA-256");
  return digest;
}

}  // namespace baton::actors
