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

  // Watches a variant of the module's code too, which must stay loaded for as long as this lives.
  Status add(ModuleHandle module);

  bool has_failed() const {
    if (context_.api.is_cut_off) return false;  // a child may not have the records' memory
    for (const Watched* code = newest_.load(std::memory_order_acquire); code != nullptr; code = code->older) {
      if (code->has_failed()) return true;
    }
    return false;
  }
  // Gives the failure, if there is one, and makes room for the next. The caller holds the mutex.
  Status take();

  std::recursive_mutex mutex;

 private:
  // Each piece of code has its own claim, so a shared record could be written by two at once.
  struct Watched {
    FailureRecord* record;
    Address claim;
    const Watched* older;

    bool has_failed() const { return std::atomic_ref(record->kind).load(std::memory_order_relaxed) != 0; }
  };

  Context& context_;
  SourceMap sources_;
  std::atomic<const Watched*> newest_ = nullptr;  // a list, which launches read without a lock
};

}  // namespace kirc::cuda
