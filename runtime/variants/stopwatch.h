// Times launches with events, and never waits for one.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "runtime/cuda/context.h"

namespace kirc::jit {

class Stopwatch {
 public:
  explicit Stopwatch(const cuda::Context& context) : context_(context) {}
  Stopwatch(const Stopwatch&) = delete;
  ~Stopwatch();

  // Gives what `launch` gives: whether it launched.
  bool time(StreamRef stream, double scale, llvm::function_ref<bool()> launch);
  // The scaled seconds of the oldest unread launch, once it has finished. Infinite if anything failed.
  std::optional<double> read();
  size_t unread() const { return unread_.size(); }

 private:
  struct Timing {
    cuda::EventHandle start = nullptr;
    cuda::EventHandle end = nullptr;
    double scale = 1;
    bool is_recorded = false;
  };

  void drop_oldest();

  const cuda::Context& context_;
  std::vector<Timing> unread_;
};

}  // namespace kirc::jit
