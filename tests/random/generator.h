// Random programs that are well typed, race-free and free of undefined behaviour, so that every backend and
// optimisation level must give the same bits.
#pragma once

#include <cstdint>
#include <string>

namespace kirc::test {

constexpr int random_blocks = 2;
constexpr int random_threads = 64;
constexpr int random_inputs = 24;

struct RandomProgram {
  // kernel random(ints: i64[:], floats: f64[::1], out: u64[:, ::1], totals: u32[::1]), with `random_inputs`
  // of each input, one `out` for each thread of each block, and 4 totals.
  std::string source;
  std::string ints;  // as lists
  std::string floats;
};

// A seed gives the same program on every machine.
RandomProgram generate_program(uint64_t seed);

}  // namespace kirc::test
