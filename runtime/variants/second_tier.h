// Notices which of a kernel's launches are hot, and what repeats in them, and starts a race for those.
#pragma once

#include <list>

#include "runtime/variants/race.h"

namespace kirc::jit {

class SecondTier {
 public:
  // Reads the verdicts of earlier processes.
  SecondTier(const Subject& subject, Variants& variants);

  // `first_tier` may compile, so it is called only if its choice is needed.
  Choice choose(Occasion& now, llvm::function_ref<Choice()> first_tier);

 private:
  // The launches of one shape, or all those whose shape is new, that one variant of the first tier takes.
  struct Habit {
    Variant* first = nullptr;
    uint64_t shape = 0;
    uint64_t last_seen = 0;
    int64_t launches = 0;
    Facts facts;  // what has held since the second of them
    std::optional<Stopwatch> stopwatch;
    llvm::SmallVector<double, 3> times;
  };

  Race* race_for(const Measurement& launch);
  Choice watch(Variant& first, Occasion& now, bool is_covered);
  Habit& habit_of(Variant& first, uint64_t shape);
  void note(Habit& habit, const Measurement& launch) const;
  Choice follow(Habit& habit, Occasion& now);

  const Subject& subject_;
  Variants& variants_;
  std::list<Race> races_;
  int races_started_ = 0;
  std::array<Habit, 16> habits_;
  uint64_t clock_ = 0;
};

}  // namespace kirc::jit
