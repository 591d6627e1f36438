#pragma once

namespace llvm {
class Instruction;
}

namespace kirc::importing {

// Replaces an `frem` with code that is exact for all operands, as C's fmod is, and needs no libdevice.
void expand_remainder(llvm::Instruction& remainder);

}  // namespace kirc::importing
