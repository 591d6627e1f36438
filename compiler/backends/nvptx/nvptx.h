// PTX from LLVM's NVPTX backend.
#pragma once

#include "compiler/unit.h"

namespace kirc {

// The lowest PTX version that has the target and every instruction of the module. An error when no version
// does.
Result<int> lowest_ptx_version(const Unit& unit);

Result<std::string> emit_ptx(Unit& unit);

}  // namespace kirc
