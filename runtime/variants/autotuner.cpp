#include "runtime/variants/autotuner.h"

#include <cmath>

namespace kirc::jit {

Autotuner::Autotuner(const GenericKernel& generic, Variants& variants, Facts facts, bool is_for_any_shape,
                     Variant& first)
    : generic_(generic), facts_(std::move(facts)), is_for_any_shape_(is_for_any_shape), candidates_{&first} {
  for (Tuning& tuning : tunings_for(facts_)) {
    candidates_.push_back(&variants.emplace_back(generic, 2, facts_, std::move(tuning)));
    candidates_.back()->build_in_background();
  }
}

Autotuner::Autotuner(const GenericKernel& generic, Variants& variants, const AutotuningResult& result)
    : generic_(generic), facts_(result.facts), is_for_any_shape_(result.is_for_any_shape), is_over_(true) {
  if (result.tuning.empty()) return;
  winner_ = &variants.emplace_back(generic, 2, facts_, result.tuning);
  winner_->has_won = true;
  winner_->seconds = static_cast<double>(result.nanoseconds) / 1e9;
}

std::optional<Choice> Autotuner::choose(PendingLaunch& pending) {
  if (!is_over_) {
    if (!comparison_ && std::ranges::all_of(candidates_, &Variant::is_built) && pending.is_outside_capture())
      load_candidates();
    if (!comparison_ || !stopwatch_) return Choice{candidates_[0]};
    SpeedComparison& comparison = *comparison_;
    if (!pending.is_outside_capture()) return Choice{candidates_[comparison.fastest()]};
    for (std::optional<double> seconds; !comparison.is_over() && (seconds = stopwatch_->read());)
      comparison.record(*seconds);
    if (const std::optional<size_t> next = comparison.next())
      return Choice{candidates_[*next], Stability::Provisional, &*stopwatch_, scale_for(pending.values)};
    if (!comparison.is_over()) return Choice{candidates_[comparison.fastest()]};
    finish(comparison);
  }
  if (winner_ != nullptr && pending.obtain(*winner_)) return Choice{winner_, Stability::Final};
  if (winner_ == nullptr || winner_->is_refused()) return std::nullopt;
  return Choice{};
}

// All at once, because the driver may let the GPU run dry for a load.
void Autotuner::load_candidates() {
  std::vector<Variant*> distinct;
  for (Variant* candidate : candidates_) {
    const auto is_same = [&](const Variant* other) {
      return other->tier == candidate->tier && other->is_same_code(*candidate);
    };
    if (std::ranges::none_of(distinct, is_same) && candidate->load()) distinct.push_back(candidate);
  }
  candidates_ = std::move(distinct);
  comparison_.emplace(candidates_.size());
  stopwatch_.emplace(*generic_.context);
}

void Autotuner::finish(const SpeedComparison& comparison) {
  is_over_ = true;
  stopwatch_.reset();
  winner_ = candidates_[comparison.fastest()];
  for (size_t at = 0; at < candidates_.size(); ++at) {
    if (const double seconds = comparison.seconds(at); seconds > 0 && std::isfinite(seconds))
      candidates_[at]->seconds = seconds;
    (candidates_[at] == winner_ ? candidates_[at]->has_won : candidates_[at]->has_lost) = true;
  }
  if (!std::isfinite(comparison.seconds(comparison.fastest()))) return;
  store_autotuning_result(generic_,
                          {facts_, is_for_any_shape_, winner_->tuning, std::llround(winner_->seconds * 1e9)});
}

// Launches of different sizes are compared by their time for each element.
double Autotuner::scale_for(const Measurement& launch) {
  double work = 1;
  for (size_t at = 0; at < launch.size(); ++at) {
    if (generic_.quantities.all[at].kind == Quantity::Kind::Size)
      work = std::max(work, static_cast<double>(launch[at]));
  }
  if (first_work_ == 0) first_work_ = work;
  return first_work_ / work;
}

}  // namespace kirc::jit
