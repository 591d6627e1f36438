#pragma once

#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

#include "kirc/result.h"

namespace kirc::host {

// Runs LLVM's backend for this processor, and gives an object file.
Result<std::string> generate_object(llvm::Module& module, llvm::TargetMachine& machine);

}  // namespace kirc::host
