// Under ThreadSanitizer this also checks the compiler for races. tests/python/test_cache.py has the rest.
#include <thread>

#include "kirc/kirc.hpp"
#include "tests/support/helpers.h"

namespace kirc::test {
namespace {

TEST(Cache, ThreadsGetTheCodeThatTheyAskedFor) {
  KIRC_NEEDS(has(Component::Libdevice), "libdevice");
  const auto source_of = [](int number) {
    return Source{"a.kir", cat("kernel k", number, "(x: f32[:]) { x[0] = sin(x[1]) }")};
  };
  std::vector<std::string> expected;
  expected.reserve(6);
  for (int number = 0; number < 6; ++number)
    expected.push_back(must(compile(std::array{source_of(number)})).output);
  std::vector<std::jthread> threads(8);
  for (int thread = 0; thread < std::ssize(threads); ++thread) {
    threads[thread] = std::jthread([&, thread] {
      for (int round = 0; round < 12; ++round) {
        const int number = (thread + round) % 6;
        EXPECT_EQ(must(compile_cached(std::array{source_of(number)})).output, expected[number]);
        if (round % 5 == thread) must(clear_cache());
      }
    });
  }
}

}  // namespace
}  // namespace kirc::test
