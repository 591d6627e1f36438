// For the checker: `if a and b` as one branch, on a value that a phi chooses.
#pragma once

namespace llvm {
class Function;
class Instruction;
}  // namespace llvm

namespace kirc::host {

// Whether it only works a number out, so that it does no harm to run it when a test before it has failed.
bool only_computes(const llvm::Instruction& instruction);

// A first test then decides only a value, and it can be seen that the second overrules it. The same
// instructions run as before.
void join_short_circuits(llvm::Function& function);

}  // namespace kirc::host
