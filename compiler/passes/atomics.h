// The ordering and scope of atomics. LLVM 22 and libNVVM write every update as relaxed and for the device,
// and before sm_70 PTX has no orderings at all.
#pragma once

#include "compiler/unit.h"

namespace kirc {

// Says with fences and inline PTX what the unit's backend would drop or refuse.
void spell_out_atomics(const Unit& unit);

// The checker knows only relaxed atomics and CUDA's fences.
void show_orderings_to_checker(llvm::Module& module);

}  // namespace kirc
