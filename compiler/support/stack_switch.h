// AddressSanitizer must be told of each switch of stacks. Without it these do nothing.
#pragma once

#include <cstddef>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __sanitizer_start_switch_fiber(void**, const void*, size_t);
[[gnu::weak, gnu::visibility("default")]] void __sanitizer_finish_switch_fiber(void*, const void**, size_t*);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace kirc {

struct StackExtent {
  const void* bottom = nullptr;
  size_t size = 0;
};

// `saved` is for the finish_stack_switch that comes back here; null when nothing will. That frees the
// frames that the sanitizer keeps aside, so this function must not have one.
[[gnu::no_sanitize_address]] inline void start_stack_switch(void** saved, StackExtent to) {
  if (__sanitizer_start_switch_fiber != nullptr) __sanitizer_start_switch_fiber(saved, to.bottom, to.size);
}

// Gives the stack that was left. `saved` is null on a new stack.
[[gnu::no_sanitize_address]] inline StackExtent finish_stack_switch(void* saved) {
  StackExtent from;
  if (__sanitizer_finish_switch_fiber != nullptr)
    __sanitizer_finish_switch_fiber(saved, &from.bottom, &from.size);
  return from;
}

}  // namespace kirc
