// From PTX, a cubin or a fatbin to code on a GPU. The driver is the assembler, so no toolkit is needed.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "runtime/cuda/context.h"

namespace kirc::cuda {

// Links `options.link` in. What the driver assembles is cached. The context must be current.
Result<ModuleHandle> load_image(const Context& context, const Source& code, const CompileOptions& options);

// The first half of that for PTX: it leaves the GPU alone, and gives a cubin. If the driver has a PTX
// compiler and nothing is linked, it needs no context and may be cancelled.
Result<std::string> assemble_image(int capability, const Source& ptx, const CompileOptions& options,
                                   llvm::function_ref<bool()> is_cancelled = {});

}  // namespace kirc::cuda
