// What the checker remembers about each piece of an array that threads share.
#pragma once

#include "runtime/cpu/ordering.h"

namespace kirc::cpu {

// All zeros is a piece that nothing has touched.
struct ShadowCell {
  Stamp write;  // the last plain write
  // Reads and atomics since then: the oldest that is still concurrent, and the newest.
  std::array<Stamp, 2> others;
  // In global memory, a lock. In shared memory, twice the block's stamp plus 2, plus 1 once it has been
  // written.
  std::atomic<uint32_t> tag;
};

}  // namespace kirc::cpu
