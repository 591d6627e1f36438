#pragma once

namespace llvm {
class Instruction;
}

namespace kirc::importing {

// Makes an integer division or remainder safe for a divisor of 0. It may be replaced.
void settle_division(llvm::Instruction& division);

}  // namespace kirc::importing
