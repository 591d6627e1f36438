// The binary form of cache entries and packages.
#pragma once

#include "compiler/support/encoding.h"

namespace kirc::jit {

using encoding::decode;
using encoding::encode;
using encoding::Is;

// The options that are not at their default, by name, so that a release can add one and still read the rest.
using NamedOptions = std::map<std::string, std::string>;
NamedOptions to_named_options(const CompileOptions& options);
std::optional<CompileOptions> from_named_options(const NamedOptions& named);

// 32 bytes.
std::string digest(std::string_view bytes);
// Appends the digest of `label` and `bytes`; unseal() gives the bytes back only if it still holds.
std::string seal(std::string_view label, std::string bytes);
std::optional<std::string_view> unseal(std::string_view label, std::string_view sealed);

}  // namespace kirc::jit
