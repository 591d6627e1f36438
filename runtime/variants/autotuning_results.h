// Which variants proved fastest, kept in the cache for later processes on the same model of GPU.
#pragma once

#include "runtime/variants/variant.h"

namespace kirc::jit {

struct AutotuningResult {
  Facts facts;
  bool is_for_any_shape = false;
  Tuning tuning;  // empty when the first tier won
  int64_t nanoseconds = 0;
};

// The newest first. Any that this build cannot read is left out.
std::vector<AutotuningResult> recall_autotuning_results(const GenericKernel& generic);
void store_autotuning_result(const GenericKernel& generic, const AutotuningResult& result);

}  // namespace kirc::jit
