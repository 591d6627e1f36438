// The cores that the calling thread may run on.
#pragma once

#include <sched.h>

namespace kirc {

inline int available_cores() {
  cpu_set_t cores;
  return ::sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

}  // namespace kirc
