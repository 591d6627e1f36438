// The second tier for one set of facts: a variant for each tuning, timed against the first tier's.
#pragma once

#include "runtime/variants/autotuning_results.h"
#include "runtime/variants/comparison.h"
#include "runtime/variants/pending_launch.h"

namespace kirc::jit {

class Autotuner {
 public:
  // Starts the compiles. The facts of `first` must hold wherever `facts` do.
  Autotuner(const GenericKernel& generic, Variants& variants, Facts facts, bool is_for_any_shape,
            Variant& first);
  // One that has finished, because an earlier process did the timing.
  Autotuner(const GenericKernel& generic, Variants& variants, const AutotuningResult& result);

  bool covers(const Measurement& launch) const { return !first_broken(facts_, launch); }
  bool is_for_any_shape() const { return is_for_any_shape_; }
  // For a launch that it covers. Nothing when that should go to the first tier for good.
  std::optional<Choice> choose(PendingLaunch& pending);

 private:
  void load_candidates();
  void finish(const SpeedComparison& comparison);
  double scale_for(const Measurement& launch);

  const GenericKernel& generic_;
  Facts facts_;
  bool is_for_any_shape_;
  std::vector<Variant*> candidates_;           // the first tier's comes first
  std::optional<SpeedComparison> comparison_;  // once they are loaded
  std::optional<Stopwatch> stopwatch_;
  double first_work_ = 0;
  bool is_over_ = false;
  Variant* winner_ = nullptr;
};

}  // namespace kirc::jit
