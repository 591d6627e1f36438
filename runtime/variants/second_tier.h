// Notices which of a kernel's launches are hot, and what repeats in them, and autotunes for those.
#pragma once

#include <list>

#include "runtime/variants/autotuner.h"

namespace kirc::jit {

class SecondTier {
 public:
  // Reads the autotuning results of earlier processes.
  SecondTier(const GenericKernel& generic, Variants& variants);

  // `first_tier` may compile, so it is called only if its choice is needed.
  Choice choose(PendingLaunch& pending, llvm::function_ref<Choice()> first_tier);

 private:
  // The launches of one shape, or all those whose shape is new, that one variant of the first tier takes.
  struct LaunchProfile {
    Variant* first = nullptr;
    uint64_t shape = 0;
    uint64_t last_seen = 0;
    int64_t launches = 0;
    Facts facts;  // what has held since the second of them
    std::optional<Stopwatch> stopwatch;
    llvm::SmallVector<double, 3> times;
  };

  Autotuner* autotuner_for(const Measurement& launch);
  Choice watch(Variant& first, PendingLaunch& pending, bool is_covered);
  LaunchProfile& profile_of(Variant& first, uint64_t shape);
  void note(LaunchProfile& profile, const Measurement& launch) const;
  Choice follow(LaunchProfile& profile, PendingLaunch& pending);

  const GenericKernel& generic_;
  Variants& variants_;
  std::list<Autotuner> autotuners_;
  int autotuners_started_ = 0;
  std::array<LaunchProfile, 16> profiles_;
  uint64_t clock_ = 0;
};

}  // namespace kirc::jit
