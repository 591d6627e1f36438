// What `kirc run` and a test's RUN read alike.
#pragma once

#include "compiler/support/text.h"
#include "kirc/result.h"

namespace kirc {

// NAME=VALUE, rather than a file's name.
inline bool is_argument_word(std::string_view word) { return word.find('=') < word.find_first_of("/."); }

inline Result<Dim3> choose_block(const KernelInfo& kernel, const std::optional<Dim3>& given) {
  if (given) return *given;
  if (kernel.block) return *kernel.block;
  return Error(ErrorKind::Option, cat("--block is required, because ", quote(kernel.name), " has no @block"));
}

}  // namespace kirc
