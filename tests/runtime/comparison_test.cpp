#include "runtime/variants/comparison.h"

#include <deque>
#include <functional>
#include <limits>

#include "tests/support/helpers.h"

namespace kirc::test {
namespace {

using testing::ElementsAre;

struct Outcome {
  size_t winner = 0;
  std::vector<int> launches;
};

// `disturbance` multiplies the time of the launch with that number. A time arrives `lag` launches late.
Outcome run(const std::vector<double>& times, const std::function<double(int)>& disturbance, size_t lag = 0) {
  jit::SpeedComparison comparison(times.size());
  Outcome outcome{.launches = std::vector<int>(times.size())};
  std::deque<std::optional<double>> queue;
  for (int launch = 0; !comparison.is_over(); ++launch) {
    const std::optional<size_t> next = comparison.next();
    if (next) ++outcome.launches[*next];
    queue.push_back(next ? std::optional(times[*next] * disturbance(launch)) : std::nullopt);
    if (queue.size() <= lag) continue;
    if (const std::optional<double> seconds = queue.front()) comparison.record(*seconds);
    queue.pop_front();
  }
  outcome.winner = comparison.fastest();
  return outcome;
}

double calm(int /*launch*/) { return 1; }

TEST(SpeedComparison, DropsLosersTheEarlierTheClearerTheyAre) {
  const Outcome outcome = run({3, 1.1, 1.03, 1, 1.002}, calm);
  EXPECT_EQ(outcome.winner, 3);
  EXPECT_THAT(outcome.launches, ElementsAre(2, 4, 6, 8, 8));
}

TEST(SpeedComparison, TheFirstCandidateWinsATie) { EXPECT_EQ(run({1.005, 1, 1}, calm).winner, 0); }

TEST(SpeedComparison, OneThatFailsLoses) {
  constexpr double failed = std::numeric_limits<double>::infinity();
  EXPECT_EQ(run({failed, 2, failed}, calm).winner, 1);
  EXPECT_EQ(run({failed, failed}, calm).winner, 0);
}

TEST(SpeedComparison, DisturbancesDoNotDecide) {
  std::vector<std::function<double(int)>> disturbances{
      [](int launch) { return 1 + (0.1 * launch); },
      [](int launch) { return 100.0 - launch; },
      [](int launch) { return launch % 2 == 0 ? 1 : 10; },
      [](int launch) { return launch < 4 ? 3 : 1; },
  };
  for (int slow = 0; slow < 32; ++slow)
    disturbances.emplace_back([slow](int launch) { return launch == slow ? 20 : 1; });
  for (size_t best = 0; best < 4; ++best) {
    std::vector<double> times(4, 1.1);
    times[best] = 1;
    for (size_t at = 0; at < disturbances.size(); ++at) {
      for (const size_t lag : {0, 500})
        EXPECT_EQ(run(times, disturbances[at], lag).winner, best) << "disturbance " << at << ", lag " << lag;
    }
  }
}

}  // namespace
}  // namespace kirc::test
