// How many warps a multiprocessor can hold at once, out of the most that it ever can.
#pragma once

#include <cstdint>
#include <optional>

namespace kirc::ptx {

struct Demand {
  int64_t registers = 0;     // of a thread
  int64_t shared_bytes = 0;  // of a block, static and dynamic
  int64_t block = 0;         // threads; 0 asks for the size that does best
  int64_t max_block = 1024;
};

struct Occupancy {
  int64_t percent = 0;
  int64_t block = 0;
};

// Nothing for an architecture that is not in the table. `sm` is 90 for sm_90.
std::optional<Occupancy> occupancy(int sm, const Demand& demand);

}  // namespace kirc::ptx
