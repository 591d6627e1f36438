// From PTX, a cubin or a fatbin to code on a GPU. The driver is the assembler, so no toolkit is needed.
#pragma once

#include "runtime/cuda/context.h"

namespace kirc::cuda {

// Links `options.link` in. What the driver assembles is cached. The context must be current.
Result<ModuleHandle> load_image(const Context& context, const Source& code, const CompileOptions& options);

}  // namespace kirc::cuda
