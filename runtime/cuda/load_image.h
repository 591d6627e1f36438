// From PTX, a cubin or a fatbin to code on a GPU. The driver is the assembler, so no toolkit is needed.
#pragma once

#include "runtime/cuda/context.h"

namespace kirc::cuda {

// Links `options.link` in. What the driver assembles is cached. The context must be current.
Result<ModuleHandle> load_image(const Context& context, const Source& code, const CompileOptions& options);

// The first half of that for PTX: it leaves the GPU alone, and gives a cubin.
Result<std::string> assemble_image(const Context& context, const Source& ptx, const CompileOptions& options);

}  // namespace kirc::cuda
