#pragma once

#include "compiler/passes/function_passes.h"

namespace kirc {

// In a function with very many variables, puts the scalar ones in registers, with the phis that sroa would
// make. For each variable, sroa walks all the blocks that follow its stores; this takes time in proportion to
// the variable's loads, stores and phis.
bool promote_variables(llvm::Function& function, const PassContext& context);

}  // namespace kirc
