// The second tier for one set of facts: a variant for each tuning, timed against the first tier's.
#pragma once

#include "runtime/variants/contest.h"
#include "runtime/variants/occasion.h"
#include "runtime/variants/verdicts.h"

namespace kirc::jit {

class Race {
 public:
  // Starts the compiles. The facts of `first` must hold wherever `facts` do.
  Race(const Subject& subject, Variants& variants, Facts facts, bool is_for_any_shape, Variant& first);
  // One that is over, because an earlier process ran it.
  Race(const Subject& subject, Variants& variants, Facts facts, const Verdict& verdict);

  bool covers(const Measurement& launch) const { return !first_broken(facts_, launch); }
  bool is_for_any_shape() const { return is_for_any_shape_; }
  // For a launch that it covers. Nothing when that should go to the first tier for good.
  std::optional<Choice> choose(Occasion& now);

 private:
  void load_entrants();
  void finish(const Contest& contest);
  double scale_for(const Measurement& launch);

  const Subject& subject_;
  Facts facts_;
  bool is_for_any_shape_;
  std::vector<Variant*> entrants_;  // the first tier's comes first
  std::optional<Contest> contest_;  // once they are loaded
  std::optional<Stopwatch> stopwatch_;
  double first_work_ = 0;
  bool is_over_ = false;
  Variant* winner_ = nullptr;
};

}  // namespace kirc::jit
