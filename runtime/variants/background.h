// Threads that compile while the host's own go on. They exist only while there is work. A fork, and the end
// of the process, wait for the work that has begun.
#pragma once

#include <functional>

namespace kirc::jit {

// `work` may never run, so whoever needs its result must be able to do it instead. It must not throw.
void run_in_background(std::function<void()> work);

}  // namespace kirc::jit
