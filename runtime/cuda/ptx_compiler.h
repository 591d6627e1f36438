// Assembling a whole program with the driver's PTX compiler.
//
// The driver's linker assembles each input as if other code might call it or be called by it. A division or
// square root then costs up to half as many registers again, and a shared array has no fixed address.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "kirc/compile.h"

namespace kirc::cuda {

// The driver must be ready.
bool has_ptx_compiler();

// PTX that needs no linking, to a cubin for a GPU of that capability. If `is_cancelled` is given, it works in
// another process, and fails as soon as that turns true.
Result<std::string> compile_ptx(const std::string& ptx, int capability, const CompileOptions& options,
                                llvm::function_ref<bool()> is_cancelled);

}  // namespace kirc::cuda
