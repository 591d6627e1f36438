// PTX from LLVM's NVPTX backend.
#pragma once

#include "compiler/unit.h"

namespace kirc {

std::unique_ptr<llvm::TargetMachine> create_nvptx_machine(const Target& target, int ptx_version,
                                                          int opt_level);

// The lowest PTX version that has the target and every instruction of the module. An error when no version
// does.
Result<int> lowest_ptx_version(const Unit& unit);

Result<std::string> emit_ptx(Unit& unit);

}  // namespace kirc
