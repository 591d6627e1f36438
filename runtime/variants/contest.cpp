#include "runtime/variants/contest.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kirc::jit {
namespace {

constexpr size_t most_laps = 4;
// A host may be a thousand launches ahead of the GPU, and would take as many for each lap that it awaited.
constexpr size_t most_awaited_laps = 2;
constexpr double tie = 1.01;

// Of an even number the lower, since disturbances only add time.
double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[(values.size() - 1) / 2];
}

double lap_time(const std::vector<double>& times, size_t lap) {
  return (times[2 * lap] + times[(2 * lap) + 1]) / 2;
}

}  // namespace

Contest::Contest(size_t entrants) : running_(entrants), times_(entrants) {
  std::iota(running_.begin(), running_.end(), 0);
}

std::optional<size_t> Contest::next() {
  if (is_over()) return std::nullopt;
  if (started_ == order_.size()) {
    const size_t laps = lap_ends_.size();
    if (laps == most_laps || laps - judged_laps_ == most_awaited_laps) return std::nullopt;
    std::vector<size_t> lap = running_;
    std::ranges::rotate(lap, lap.begin() + (laps % lap.size()));  // against work with a longer period
    order_.insert(order_.end(), lap.begin(), lap.end());
    order_.insert(order_.end(), lap.rbegin(), lap.rend());
    lap_ends_.push_back(order_.size());
  }
  return order_[started_++];
}

void Contest::record(double seconds) {
  times_[order_[recorded_++]].push_back(std::max(seconds, 1e-9));
  if (recorded_ == lap_ends_[judged_laps_]) judge_lap();
}

double Contest::seconds(size_t entrant) const {
  std::vector<double> laps(times_[entrant].size() / 2);
  for (size_t lap = 0; lap < laps.size(); ++lap) laps[lap] = lap_time(times_[entrant], lap);
  return laps.empty() ? 0 : median(laps);
}

// Its time, as a multiple of each lap's best.
double Contest::score(size_t entrant) const {
  std::vector<double> ratios;
  for (size_t lap = 0; lap < judged_laps_; ++lap) {
    const double own = lap_time(times_[entrant], lap);
    double best = own;
    for (const size_t other : running_) best = std::min(best, lap_time(times_[other], lap));
    ratios.push_back(std::isinf(own) ? own : own / best);
  }
  const double mean = std::reduce(ratios.begin(), ratios.end()) / static_cast<double>(ratios.size());
  return (ratios.size() > 2 ? median(ratios) : mean) * (entrant == 0 ? 1 : tie);
}

// The more laps it has lost, the less it must have lost them by.
bool Contest::is_beaten(size_t entrant) const {
  const std::vector<double>& own = times_[entrant];
  const std::vector<double>& best = times_[leader_];
  if (judged_laps_ == 1)  // the first launch of any code is slow
    return std::min(own[0], own[1]) > 1.25 * std::max(best[0], best[1]);
  if (judged_laps_ == 2 && std::min(own[0], own[1]) <= std::min(best[0], best[1])) return false;
  for (size_t lap = 1; lap < judged_laps_; ++lap) {
    if (lap_time(own, lap) <= (judged_laps_ == 2 ? 1.05 : tie) * lap_time(best, lap)) return false;
  }
  return true;
}

void Contest::judge_lap() {
  ++judged_laps_;
  leader_ = std::ranges::min(running_, {}, [this](size_t entrant) { return score(entrant); });
  std::erase_if(running_, [this](size_t entrant) {
    return entrant != leader_ && (judged_laps_ == most_laps || is_beaten(entrant));
  });
}

}  // namespace kirc::jit
