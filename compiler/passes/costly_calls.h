// Once `sin` or `pow` is inlined, its branches keep it in a loop for good. So such calls are inlined last.
#pragma once

#include "compiler/passes/function_passes.h"

namespace kirc {

// Keeps the inliner from those that are in a loop, or may come to be.
void hold_costly_calls(llvm::Module& module);

// Moves them out of the loops in which they do not change, and inlines them.
bool hoist_costly_calls(llvm::Function& function, const PassContext& context);

}  // namespace kirc
