#include "compiler/support/large_stack.h"

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

// AddressSanitizer must be told of each switch. These are null without it.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __sanitizer_start_switch_fiber(void**, const void*, size_t);
[[gnu::weak, gnu::visibility("default")]] void __sanitizer_finish_switch_fiber(void*, const void**, size_t*);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace kirc {

void switch_to_large_stack(llvm::function_ref<void()> work) {
  namespace context = boost::context;
  // It is address space: only the part that is used takes memory.
  constexpr size_t stack_bytes = size_t{64} << 20;
  context::protected_fixedsize_stack allocator(stack_bytes);
  const context::stack_context stack = allocator.allocate();
  const bool is_sanitized = __sanitizer_start_switch_fiber != nullptr;

  context::fiber fiber(std::allocator_arg, context::preallocated(stack.sp, stack.size, stack), allocator,
                       [&](context::fiber&& caller) {
                         const void* bottom = nullptr;
                         size_t size = 0;
                         if (is_sanitized) __sanitizer_finish_switch_fiber(nullptr, &bottom, &size);
                         work();
                         if (is_sanitized) __sanitizer_start_switch_fiber(nullptr, bottom, size);
                         return std::move(caller);
                       });
  void* saved = nullptr;
  if (is_sanitized)
    __sanitizer_start_switch_fiber(&saved, static_cast<char*>(stack.sp) - stack.size, stack.size);
  std::move(fiber).resume();
  if (is_sanitized) __sanitizer_finish_switch_fiber(saved, nullptr, nullptr);
}

}  // namespace kirc
