#include "runtime/variants/second_tier.h"

#include <cmath>

namespace kirc::jit {
namespace {

constexpr int most_races = 6;
constexpr uint64_t any_shape = 0;

// A habit's launches are timed from this one on, this many times.
constexpr int64_t first_timed_launch = 3;
constexpr size_t timed_launches = 3;
// Below this, the few microseconds that events add hide any difference between variants.
constexpr double shortest_seconds = 15e-6;
// A habit is hot after this many launches and this much time on the GPU.
constexpr int64_t hot_launches = 8;
constexpr int64_t hot_launches_of_any_shape = 32;
constexpr double hot_seconds = 2e-3;

// A hash of the grid, the block, the extents and the strides. Two shapes with one hash only share a habit.
uint64_t shape_of(const Quantities& quantities, const Measurement& launch) {
  uint64_t hash = 0;
  for (size_t at = 0; at < launch.size(); ++at) {
    const Quantity& quantity = quantities.all[at];
    if (quantity.kind != Quantity::Kind::Integer && can_be_constant(quantity))
      hash = (hash + launch[at]) * 0x9E3779B97F4A7C15;
  }
  return hash == any_shape ? 1 : hash;
}

}  // namespace

SecondTier::SecondTier(const Subject& subject, Variants& variants) : subject_(subject), variants_(variants) {
  for (const Verdict& verdict : recall_verdicts(subject)) {
    if (Result<Facts> facts = parse_facts(subject.quantities, verdict.facts))
      races_.emplace_back(subject, variants, *std::move(facts), verdict);
  }
}

Choice SecondTier::choose(Occasion& now, llvm::function_ref<Choice()> first_tier) {
  Race* const race = race_for(now.values);
  if (race != nullptr && !race->is_for_any_shape()) {
    const std::optional<Choice> choice = race->choose(now);
    return choice ? *choice : first_tier();
  }
  const Choice first = first_tier();
  if (first.variant == nullptr) return first;
  // A shape that comes to repeat deserves constants of its own, even if a race for any shape covers it.
  const Choice watched = races_started_ < most_races ? watch(*first.variant, now, race != nullptr) : first;
  if (race == nullptr || watched.stopwatch != nullptr) return watched;
  Choice choice = race->choose(now).value_or(first);
  choice.standing = std::min(choice.standing, watched.standing);
  return choice.variant != nullptr ? choice : Choice{first.variant};
}

Race* SecondTier::race_for(const Measurement& launch) {
  Race* for_any_shape = nullptr;
  for (Race& race : races_) {
    if (!race.covers(launch)) continue;
    if (!race.is_for_any_shape()) return &race;
    if (for_any_shape == nullptr) for_any_shape = &race;
  }
  return for_any_shape;
}

Choice SecondTier::watch(Variant& first, Occasion& now, bool is_covered) {
  Habit& own = habit_of(first, shape_of(subject_.quantities, now.values));
  const Choice choice = follow(own, now);
  if (own.launches != 1) return choice;
  if (is_covered) return {&first, Standing::Settled};
  Choice among_new = follow(habit_of(first, any_shape), now);
  among_new.standing = std::min(among_new.standing, Standing::Settled);
  return among_new;
}

// A new one takes the place of the one that was seen longest ago.
SecondTier::Habit& SecondTier::habit_of(Variant& first, uint64_t shape) {
  auto* habit = std::ranges::find_if(
      habits_, [&](const Habit& known) { return known.shape == shape && known.first == &first; });
  if (habit == habits_.end()) {
    habit = std::ranges::min_element(habits_, {}, &Habit::last_seen);
    std::tie(habit->first, habit->shape, habit->launches) = std::tuple(&first, shape, 0);
    habit->facts.clear();
    habit->stopwatch.reset();
    habit->times.clear();
  }
  habit->last_seen = ++clock_;
  return *habit;
}

// A quantity that has varied stays as the first tier has it.
void SecondTier::note(Habit& habit, const Measurement& launch) const {
  const Quantities& quantities = subject_.quantities;
  if (habit.facts.empty()) {
    habit.facts =
        with_constants(both(coarse_facts(quantities, launch), habit.first->facts), quantities, launch);
  }
  for (size_t at = 0; at < launch.size(); ++at) {
    if (habit.facts[at].admits(launch[at])) continue;
    habit.facts[at] = habit.first->facts[at];
    if (habit.times.size() == timed_launches) habit.times.clear();  // it may be a count of steps
  }
}

Choice SecondTier::follow(Habit& habit, Occasion& now) {
  const Choice untimed{habit.first};
  if (++habit.launches > 1) note(habit, now.values);
  if (habit.times.size() < timed_launches) {
    if (habit.launches < first_timed_launch || !now.is_free()) return untimed;
    Stopwatch& stopwatch = habit.stopwatch ? *habit.stopwatch : habit.stopwatch.emplace(*subject_.context);
    while (const std::optional<double> seconds = stopwatch.read())
      habit.times.push_back(std::isfinite(*seconds) ? *seconds : 0);
    if (habit.times.size() + stopwatch.unread() < timed_launches)
      return {habit.first, Standing::Open, &stopwatch};
    if (habit.times.size() < timed_launches) return untimed;
    std::ranges::sort(habit.times);
  }
  const double seconds = habit.times[timed_launches / 2];
  if (habit.first->seconds == 0) habit.first->seconds = seconds;
  if (seconds < shortest_seconds) return {habit.first, Standing::Final};
  const bool is_for_any_shape = habit.shape == any_shape;
  if (habit.launches >= (is_for_any_shape ? hot_launches_of_any_shape : hot_launches) &&
      static_cast<double>(habit.launches) * seconds >= hot_seconds) {
    races_.emplace_back(subject_, variants_, habit.facts, is_for_any_shape, *habit.first);
    ++races_started_;
    habit.launches = first_timed_launch;  // those that the race does not cover count afresh
  }
  return untimed;
}

}  // namespace kirc::jit
