// Where a module's kernels record a failed assertion or bounds check. Host memory stays readable after a
// trap.
#pragma once

#include "compiler/support/failure.h"
#include "compiler/support/source_map.h"
#include "runtime/cuda/context.h"

namespace kirc::cuda {

// Every call needs the context to be current.
class FailureWatch {
 public:
  // Null for a module that cannot fail.
  static Result<std::unique_ptr<FailureWatch>> attach(Context& context, ModuleHandle module,
                                                      std::span<const Source> sources);
  explicit FailureWatch(Context& context) : context_(context) {}
  FailureWatch(const FailureWatch&) = delete;
  ~FailureWatch();

  bool has_failed() const { return std::atomic_ref(record_->kind).load(std::memory_order_relaxed) != 0; }
  // Gives the failure, if there is one, and makes room for the next. The caller holds the mutex.
  Status take();

  std::recursive_mutex mutex;

 private:
  Context& context_;
  SourceMap sources_;
  FailureRecord* record_ = nullptr;
  Address claim_ = 0;
};

}  // namespace kirc::cuda
