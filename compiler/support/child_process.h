// Running a function in a copy of this process, which may crash, exit or hang in its place.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <chrono>

#include "kirc/result.h"

namespace kirc {

struct ChildLimits {
  uint64_t bytes = uint64_t{4} << 30;  // of address space, beyond what it starts with
  std::chrono::seconds working{600};   // of processor time
  std::chrono::seconds idle{20};       // waiting for a lock that another thread held at the fork
};

// Gives what `work` returned, or how the child ended as an Input error. The child prints nothing, and runs
// none of the host's signal or exit handlers. `forked` is called in the parent once the copy is made.
Result<std::string> run_in_child(llvm::function_ref<std::string()> work, llvm::function_ref<void()> forked,
                                 const ChildLimits& limits = {});

}  // namespace kirc
