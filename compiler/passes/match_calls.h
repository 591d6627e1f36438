// Calls that disagree with their callees, which libNVVM allows and LLVM 22 would never inline.
#pragma once

#include "compiler/unit.h"

namespace llvm {
class Function;
class FunctionType;
}  // namespace llvm

namespace kirc {

// Makes every call agree with its callee.
Status match_calls(Unit& unit);

// Gives a declaration the type that its definition has, and converts the arguments and results of its calls.
Status redeclare(const Unit& unit, llvm::Function& declared, llvm::FunctionType* type);

}  // namespace kirc
