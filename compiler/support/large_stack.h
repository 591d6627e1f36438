// The compiler and LLVM recurse as deep as their input is nested, and a host's thread may have little stack.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <optional>

#include "compiler/support/llvm_guard.h"

namespace kirc {

// Calls `work` in this thread, on a stack of kirc's own. It must not throw.
void switch_to_large_stack(llvm::function_ref<void()> work);

// As guard_llvm, on that stack.
template <class Work>
auto on_large_stack(Work work) -> decltype(work()) {
  return guard_llvm([&] {
    std::optional<decltype(work())> outcome;
    switch_to_large_stack([&] { outcome.emplace(guard_llvm(work)); });
    return std::move(outcome).value();
  });
}

}  // namespace kirc
