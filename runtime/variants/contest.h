// Finds the fastest of some entrants from few, noisy times that arrive late.
//
// A lap times each entrant twice, in the order A B C C B A. That cancels a steady drift, and gives each an
// odd and an even launch, in case the program's work alternates. Only times of one lap are compared.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace kirc::jit {

class Contest {
 public:
  // The first entrant wins a tie.
  explicit Contest(size_t entrants);

  // Whom to time now. Nobody while enough times are awaited.
  std::optional<size_t> next();
  // The times come in the order of next().
  void record(double seconds);

  bool is_over() const { return running_.size() == 1; }
  size_t leader() const { return leader_; }
  // The typical time; 0 before the first lap is in.
  double seconds(size_t entrant) const;

 private:
  void judge_lap();
  double score(size_t entrant) const;
  bool is_beaten(size_t entrant) const;

  std::vector<size_t> running_;
  size_t leader_ = 0;
  std::vector<size_t> order_;  // of all the laps so far
  std::vector<size_t> lap_ends_;
  size_t started_ = 0;
  size_t recorded_ = 0;
  size_t judged_laps_ = 0;
  std::vector<std::vector<double>> times_;  // for each entrant, two a lap
};

}  // namespace kirc::jit
