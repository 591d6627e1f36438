// LLVM's description of a GPU. The passes ask it for costs, whichever backend follows them.
#pragma once

#include <memory>

#include "compiler/support/target.h"

namespace llvm {
class TargetMachine;
}

namespace kirc {

std::unique_ptr<llvm::TargetMachine> create_nvptx_machine(const Target& target, int ptx_version,
                                                          int opt_level);

}  // namespace kirc
