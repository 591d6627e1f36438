// The rules that depend on where an array lives, which its type does not say.
#pragma once

#include "compiler/kir/program.h"
#include "compiler/support/reporter.h"

namespace kirc::kir {

// Follows views through variables and calls, and reports a write to a constant, an atomic on a local array, a
// returned view of a local array and the like. Also holds each kernel to the hardware's limits on memory.
void check_memory_rules(const Program& program, Reporter& reporter);

}  // namespace kirc::kir
