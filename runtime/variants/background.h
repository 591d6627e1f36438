// Threads that compile while the host's own go on. They exist only while there is work. A fork waits for the
// work that has begun. The end of the process does not: see static_objects.cpp for why that is safe.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <functional>

namespace kirc::jit {

// `work` may never run or never end, so whoever needs its result must be able to do it instead. It must not
// throw.
void run_in_background(std::function<void()> work);

bool is_in_background();

// Whether this is such a thread, and the process is ending. It then stays so.
bool should_stop();

// The driver crashes if the process ends while it assembles, so the end waits for `work`, which should stop
// as soon as it can. It is left out if this thread should stop already.
void run_in_driver(llvm::function_ref<void()> work);

}  // namespace kirc::jit
