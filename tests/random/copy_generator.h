// Random programs that hold, swap and copy large records between global, local and shared memory. The records
// may overlap in part. Each program is written both in KIR and in NVVM IR, and comes with its result.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kirc::test {

// For one thread. `zero` must be 0: it hides offsets and lengths from the compiler.
constexpr std::string_view copy_signature = "kernel copies(words: i32[::1], zero: i64)";

struct CopyProgram {
  std::string kir;
  std::string ir;
  std::vector<int32_t> before;  // `words`
  std::vector<int32_t> after;
};

CopyProgram generate_copy_program(uint64_t seed);

}  // namespace kirc::test
