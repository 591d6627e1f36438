#include "runtime/variants/race.h"

#include <cmath>

namespace kirc::jit {

Race::Race(const Subject& subject, Variants& variants, Facts facts, bool is_for_any_shape, Variant& first)
    : subject_(subject), facts_(std::move(facts)), is_for_any_shape_(is_for_any_shape), entrants_{&first} {
  for (Tuning& tuning : tunings_for(facts_)) {
    entrants_.push_back(&variants.emplace_back(subject, 2, facts_, std::move(tuning)));
    entrants_.back()->build_in_background();
  }
}

Race::Race(const Subject& subject, Variants& variants, Facts facts, const Verdict& verdict)
    : subject_(subject),
      facts_(std::move(facts)),
      is_for_any_shape_(verdict.is_for_any_shape),
      is_over_(true) {
  for (Tuning& tuning : tunings_for(facts_)) {
    if (tuning.name != verdict.tuning) continue;
    winner_ = &variants.emplace_back(subject, 2, facts_, std::move(tuning));
    winner_->has_won = true;
    winner_->seconds = static_cast<double>(verdict.nanoseconds) / 1e9;
  }
}

std::optional<Choice> Race::choose(Occasion& now) {
  if (!is_over_) {
    if (!contest_ && std::ranges::all_of(entrants_, &Variant::is_built) && now.is_free()) load_entrants();
    if (!contest_ || !stopwatch_) return Choice{entrants_[0]};
    Contest& contest = *contest_;
    if (!now.is_free()) return Choice{entrants_[contest.leader()]};
    for (std::optional<double> seconds; !contest.is_over() && (seconds = stopwatch_->read());)
      contest.record(*seconds);
    if (const std::optional<size_t> next = contest.next())
      return Choice{entrants_[*next], Standing::Open, &*stopwatch_, scale_for(now.values)};
    if (!contest.is_over()) return Choice{entrants_[contest.leader()]};
    finish(contest);
  }
  if (winner_ != nullptr && now.obtain(*winner_)) return Choice{winner_, Standing::Final};
  if (winner_ == nullptr || winner_->is_refused()) return std::nullopt;
  return Choice{};
}

// All at once, because the driver may let the GPU run dry for a load.
void Race::load_entrants() {
  std::vector<Variant*> distinct;
  for (Variant* entrant : entrants_) {
    const auto is_same = [&](const Variant* other) {
      return other->tier == entrant->tier && other->ptx() == entrant->ptx() &&
             other->tuning.merged_threads == entrant->tuning.merged_threads;
    };
    if (std::ranges::none_of(distinct, is_same) && entrant->load()) distinct.push_back(entrant);
  }
  entrants_ = std::move(distinct);
  contest_.emplace(entrants_.size());
  stopwatch_.emplace(*subject_.context);
}

void Race::finish(const Contest& contest) {
  is_over_ = true;
  stopwatch_.reset();
  winner_ = entrants_[contest.leader()];
  for (size_t at = 0; at < entrants_.size(); ++at) {
    if (const double seconds = contest.seconds(at); seconds > 0 && std::isfinite(seconds))
      entrants_[at]->seconds = seconds;
    (entrants_[at] == winner_ ? entrants_[at]->has_won : entrants_[at]->has_lost) = true;
  }
  if (!std::isfinite(contest.seconds(contest.leader()))) return;
  store_verdict(subject_, {to_text(subject_.quantities, facts_), is_for_any_shape_,
                           winner_->tier == 2 ? std::optional(winner_->tuning.name) : std::nullopt,
                           std::llround(winner_->seconds * 1e9)});
}

// Launches of different sizes are compared by their time for each element.
double Race::scale_for(const Measurement& launch) {
  double work = 1;
  for (size_t at = 0; at < launch.size(); ++at) {
    if (subject_.quantities.all[at].kind == Quantity::Kind::Size)
      work = std::max(work, static_cast<double>(launch[at]));
  }
  if (first_work_ == 0) first_work_ = work;
  return first_work_ / work;
}

}  // namespace kirc::jit
