// LLVM ends the process on some errors. Inside guard_llvm they become values.
#pragma once

#include <cfenv>
#include <exception>
#include <mutex>
#include <new>

#include "compiler/support/text.h"
#include "kirc/result.h"

namespace kirc {

// Makes LLVM's fatal errors throw. kirc's copy of LLVM is private, so the host program is not affected.
void install_llvm_error_handlers();

// Held while a backend is registered with LLVM, which does not lock its own list.
std::mutex& llvm_registry_mutex();

// The host may have changed this thread's rounding, flushed subnormals or unmasked floating-point traps. That
// would change constants and the CPU device's results, or kill the process. Threads started meanwhile inherit
// the standard mode.
class StandardFloats {
 public:
  StandardFloats();
  StandardFloats(const StandardFloats&) = delete;
  ~StandardFloats();

 private:
  std::optional<std::fenv_t> hosts_;
};

// Calls `work`, which returns a Status or Result. LLVM's frames do not clean up as a fatal error passes
// through them, so such an error leaks about a megabyte.
template <class Work>
auto guard_llvm(Work work) -> decltype(work()) {
  install_llvm_error_handlers();
  const StandardFloats floats;
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return Error(ErrorKind::Environment, "out of memory");
  } catch (const std::exception& failure) {
    return Error(ErrorKind::Internal, cat("internal error: ", failure.what()));
  }
}

}  // namespace kirc
