// What each kernel does with the memory that it is given: the `use` and `is_pointer` of its parameters'
// types.
#pragma once

#include "compiler/unit.h"

namespace kirc {

// Marks each u64 parameter that is a pointer in the IR.
void mark_pointer_parameters(Unit& unit);

// It holds for the module in any state. Asking again after inlining can only make the answer more exact.
void record_array_uses(Unit& unit);

}  // namespace kirc
