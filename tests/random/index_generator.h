// Random programs about indices: loops, guards, wrapping and array accesses that depend on the launch's
// shape, on extents and on integer arguments. They are what the facts, narrowing and merging act on.
#pragma once

#include <cstdint>
#include <string>

namespace kirc::test {

constexpr int index_row_length = 8;  // of `own` and `twin`
constexpr int index_wide_size = 1024;
constexpr int index_argument_bits = 41;

// kernel random(table: i32[:, ::1], line: i32[:], own: i32[:, ::1], twin: i32[:, ::1], n: i64, m: i64, k:
// i32, wide: i32[::1], out: u64[::1]). It only reads `table`, `line` and `wide`, which must not be empty.
// Each thread has a row of `own` and of `twin`, which may be one array, and an element of `out`. A block has
// at most 256 threads.
std::string generate_index_program(uint64_t seed);

}  // namespace kirc::test
