// A typed program to LLVM IR, with Numba's kernel ABI.
#pragma once

#include "compiler/kir/program.h"
#include "compiler/support/target.h"

namespace llvm {
class Module;
}

namespace kirc {

enum class BoundsChecks : uint8_t {
  None,
  // For the CPU device. It guards every access itself, but only after the optimiser, which may drop or mangle
  // code that it can see to be out of bounds. It cannot see that for a kernel's arguments.
  ExceptOnArguments,
  All,
};

struct LowerOptions {
  Target target;
  Arithmetic arithmetic;
  BoundsChecks bounds_checks = BoundsChecks::None;
  bool for_checker = false;  // keep what the CPU device's checker needs to see
};

// Fills `module`, which already has the target's data layout. Every instruction that came from the user's
// source has a debug location. Functions that no kernel or export reaches are left out.
void lower(const kir::Program& program, const SourceMap& sources, const LowerOptions& options,
           llvm::Module& module);

}  // namespace kirc
