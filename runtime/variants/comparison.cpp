#include "runtime/variants/comparison.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kirc::jit {
namespace {

constexpr size_t most_rounds = 4;
// A host may be a thousand launches ahead of the GPU, and would take as many for each round that it awaited.
constexpr size_t most_awaited_rounds = 2;
constexpr double tie = 1.01;

// Of an even number the lower, since disturbances only add time.
double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[(values.size() - 1) / 2];
}

double round_time(const std::vector<double>& times, size_t round) {
  return (times[2 * round] + times[(2 * round) + 1]) / 2;
}

}  // namespace

SpeedComparison::SpeedComparison(size_t candidates) : remaining_(candidates), times_(candidates) {
  std::iota(remaining_.begin(), remaining_.end(), 0);
}

std::optional<size_t> SpeedComparison::next() {
  if (is_over()) return std::nullopt;
  if (started_ == order_.size()) {
    const size_t rounds = round_ends_.size();
    if (rounds == most_rounds || rounds - judged_rounds_ == most_awaited_rounds) return std::nullopt;
    std::vector<size_t> round = remaining_;
    std::ranges::rotate(round, round.begin() + (rounds % round.size()));  // against work with a longer period
    order_.insert(order_.end(), round.begin(), round.end());
    order_.insert(order_.end(), round.rbegin(), round.rend());
    round_ends_.push_back(order_.size());
  }
  return order_[started_++];
}

void SpeedComparison::record(double seconds) {
  times_[order_[recorded_++]].push_back(std::max(seconds, 1e-9));
  if (recorded_ == round_ends_[judged_rounds_]) judge_round();
}

double SpeedComparison::seconds(size_t candidate) const {
  std::vector<double> rounds(times_[candidate].size() / 2);
  for (size_t round = 0; round < rounds.size(); ++round) rounds[round] = round_time(times_[candidate], round);
  return rounds.empty() ? 0 : median(rounds);
}

// Its time, as a multiple of each round's best.
double SpeedComparison::score(size_t candidate) const {
  std::vector<double> ratios;
  for (size_t round = 0; round < judged_rounds_; ++round) {
    const double own = round_time(times_[candidate], round);
    double best = own;
    for (const size_t other : remaining_) best = std::min(best, round_time(times_[other], round));
    ratios.push_back(std::isinf(own) ? own : own / best);
  }
  const double mean = std::reduce(ratios.begin(), ratios.end()) / static_cast<double>(ratios.size());
  return (ratios.size() > 2 ? median(ratios) : mean) * (candidate == 0 ? 1 : tie);
}

// The more rounds it has lost, the less it must have lost them by.
bool SpeedComparison::is_beaten(size_t candidate) const {
  const std::vector<double>& own = times_[candidate];
  const std::vector<double>& best = times_[fastest_];
  if (judged_rounds_ == 1)  // the first launch of any code is slow
    return std::min(own[0], own[1]) > 1.25 * std::max(best[0], best[1]);
  if (judged_rounds_ == 2 && std::min(own[0], own[1]) <= std::min(best[0], best[1])) return false;
  for (size_t round = 1; round < judged_rounds_; ++round) {
    if (round_time(own, round) <= (judged_rounds_ == 2 ? 1.05 : tie) * round_time(best, round)) return false;
  }
  return true;
}

void SpeedComparison::judge_round() {
  ++judged_rounds_;
  fastest_ = std::ranges::min(remaining_, {}, [this](size_t candidate) { return score(candidate); });
  std::erase_if(remaining_, [this](size_t candidate) {
    return candidate != fastest_ && (judged_rounds_ == most_rounds || is_beaten(candidate));
  });
}

}  // namespace kirc::jit
