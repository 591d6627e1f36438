// Loops that may wait for another thread, or for the host. Numba has no `volatile`, so its users do that with
// plain loads too.
#pragma once

namespace llvm {
class Function;
}

namespace kirc {

struct Waiting {
  bool in_step = false;  // a loop with a barrier or an atomic ends by what it reads
  bool polls = false;    // a loop ends only when a plain load gives another value
  bool spins = false;    // a loop stores nothing until a value changes, other than a lock's
};

// Of the function's own loops, once its variables are in registers.
Waiting waiting_in(llvm::Function& function);

}  // namespace kirc
