// Some of LLVM's passes take time that grows with the square of a function's length. None is needed for a
// right result, so a function far longer than any hand-written kernel goes without them.
#pragma once

#include <llvm/IR/Function.h>

namespace kirc {

// `pass` is the class of one of the optimiser's passes, or the flag of one of the backend's.
bool is_too_long_for(llvm::StringRef pass, const llvm::Function& function);

}  // namespace kirc
