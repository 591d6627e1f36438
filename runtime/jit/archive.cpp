#include "runtime/jit/archive.h"

#include <llvm/Support/BLAKE3.h>

namespace kirc::jit {
namespace {

std::string digest_of(std::string_view first, std::string_view second) {
  llvm::BLAKE3 hasher;
  hasher.update(first);
  hasher.update(second);
  const auto result = hasher.final();
  return {result.begin(), result.end()};
}

}  // namespace

std::string digest(std::string_view bytes) { return digest_of({}, bytes); }

std::string seal(std::string_view label, std::string bytes) {
  bytes += digest_of(label, bytes);
  return bytes;
}

std::optional<std::string_view> unseal(std::string_view label, std::string_view sealed) {
  if (sealed.size() < LLVM_BLAKE3_OUT_LEN) return std::nullopt;
  const std::string_view bytes = sealed.substr(0, sealed.size() - LLVM_BLAKE3_OUT_LEN);
  return sealed.ends_with(digest_of(label, bytes)) ? std::optional(bytes) : std::nullopt;
}

}  // namespace kirc::jit
