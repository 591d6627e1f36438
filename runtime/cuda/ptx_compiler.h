// NVIDIA's PTX Compiler API, which newer drivers serve from the library that holds their assembler.
//
// The driver's linker assembles each input as if other code might call it or be called by it. A division or
// square root then costs up to half as many registers again, and a shared array has no fixed address. This
// one assembles a whole program, needs no context, and can be stopped.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "kirc/compile.h"

namespace kirc::cuda {

// The driver must be ready.
bool has_ptx_compiler();

// PTX that needs no linking, to a cubin for a GPU of that capability. It fails soon after `is_cancelled`
// turns true, which must then stay so.
Result<std::string> compile_ptx(const std::string& ptx, int capability, const CompileOptions& options,
                                llvm::function_ref<bool()> is_cancelled);

}  // namespace kirc::cuda
