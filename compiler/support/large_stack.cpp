#include "compiler/support/large_stack.h"

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#include "compiler/support/stack_switch.h"

namespace kirc {

void switch_to_large_stack(llvm::function_ref<void()> work) {
  namespace context = boost::context;
  // It is address space: only the part that is used takes memory.
  constexpr size_t stack_bytes = size_t{64} << 20;
  context::protected_fixedsize_stack allocator(stack_bytes);
  const context::stack_context stack = allocator.allocate();

  context::fiber fiber(std::allocator_arg, context::preallocated(stack.sp, stack.size, stack), allocator,
                       [&](context::fiber&& caller) {
                         const StackExtent callers = finish_stack_switch(nullptr);
                         work();
                         start_stack_switch(nullptr, callers);
                         return std::move(caller);
                       });
  void* saved = nullptr;
  start_stack_switch(&saved, {static_cast<char*>(stack.sp) - stack.size, stack.size});
  std::move(fiber).resume();
  finish_stack_switch(saved);
}

}  // namespace kirc
