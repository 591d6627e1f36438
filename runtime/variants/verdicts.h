// Which variants proved fastest, kept in the cache for later processes on the same model of GPU.
#pragma once

#include "runtime/variants/variant.h"

namespace kirc::jit {

struct Verdict {
  std::string facts;
  bool is_for_any_shape = false;
  std::optional<std::string> tuning;  // none when the first tier won
  int64_t nanoseconds = 0;
};

// The newest first.
std::vector<Verdict> recall_verdicts(const Subject& subject);
void store_verdict(const Subject& subject, const Verdict& verdict);

}  // namespace kirc::jit
