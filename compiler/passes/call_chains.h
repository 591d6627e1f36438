#pragma once

#include <llvm/IR/Module.h>

namespace kirc {

// LLVM inlines callees first, so it copies the end of a chain of calls once for each link. This inlines the
// upper links of a long chain from the top, which copies each once. It takes only functions that have one
// call, which LLVM would inline too.
void inline_long_chains(llvm::Module& module);

}  // namespace kirc
