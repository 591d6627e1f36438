// LLVM 22 writes wrong bytes for some initial values of variables.
#pragma once

#include "kirc/result.h"

namespace llvm {
class Module;
}

namespace kirc {

// Gives each initial value a form that LLVM writes correctly. It is an error if a value has none.
Status simplify_initial_values(llvm::Module& module);

}  // namespace kirc
