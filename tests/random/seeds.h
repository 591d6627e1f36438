// KIRC_PROGRAMS sets how many programs each test tries, and KIRC_FIRST_SEED where it starts.
#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <functional>
#include <thread>

namespace kirc::test {

inline uint64_t setting(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

// On all cores. `failure_of` gives nothing for a seed that passes.
inline void try_seeds(uint64_t default_count, const std::function<std::string(uint64_t)>& failure_of) {
  constexpr int max_failures = 3;
  std::atomic<uint64_t> next = setting("KIRC_FIRST_SEED", 0);
  const uint64_t end = next + setting("KIRC_PROGRAMS", default_count);
  std::atomic<int> failures = 0;
  std::vector<std::jthread> workers(std::thread::hardware_concurrency());
  for (std::jthread& worker : workers) {
    worker = std::jthread([&] {
      for (uint64_t seed = next++; seed < end && failures < max_failures; seed = next++) {
        const std::string failure = failure_of(seed);
        if (!failure.empty() && failures++ < max_failures) ADD_FAILURE() << '\n' << failure;
      }
    });
  }
}

}  // namespace kirc::test
