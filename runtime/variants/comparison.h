// Finds the fastest of some candidates from few, noisy times that arrive late.
//
// A round times each candidate twice, in the order A B C C B A. That cancels a steady drift, and gives each
// an odd and an even launch, in case the program's work alternates. Only times of one round are compared.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace kirc::jit {

class SpeedComparison {
 public:
  // The first candidate wins a tie.
  explicit SpeedComparison(size_t candidates);

  // Whom to time now. Nobody while enough times are awaited.
  std::optional<size_t> next();
  // The times come in the order of next().
  void record(double seconds);

  bool is_over() const { return remaining_.size() == 1; }
  size_t fastest() const { return fastest_; }
  // The typical time; 0 before the first round is in.
  double seconds(size_t candidate) const;

 private:
  void judge_round();
  double score(size_t candidate) const;
  bool is_beaten(size_t candidate) const;

  std::vector<size_t> remaining_;
  size_t fastest_ = 0;
  std::vector<size_t> order_;  // of all the rounds so far
  std::vector<size_t> round_ends_;
  size_t started_ = 0;
  size_t recorded_ = 0;
  size_t judged_rounds_ = 0;
  std::vector<std::vector<double>> times_;  // for each candidate, two a round
};

}  // namespace kirc::jit
