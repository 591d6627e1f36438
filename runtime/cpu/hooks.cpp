// What native kernel code calls.
#include "compiler/support/text.h"
#include "runtime/cpu/execution.h"

namespace kirc::cpu {
namespace {

void after_atomic(Thread& thread, void* address, uint32_t changed_memory) {
  // An atomic that changes nothing is most likely a wait.
  constexpr uint32_t full_patience = 1 << 16;
  constexpr uint32_t cost_of_no_change = full_patience / 16;
  Execution& execution = execution_of(thread);
  if (execution.options.check && address != nullptr)
    execution.ordering.acquire(thread, reinterpret_cast<uintptr_t>(address));
  unlock_atomic(thread);
  thread.block->worker->made_progress |= changed_memory != 0;
  thread.patience += changed_memory != 0 ? 1 : cost_of_no_change;
  if (thread.patience < full_patience) return;
  thread.patience = 0;
  thread.block->spinning.push_back(&thread);
  suspend(thread);
}

void enter_local(Thread& thread, ArrayId id, void* address) {
  thread.locals.push_back({id, reinterpret_cast<uintptr_t>(address)});
}

void leave_locals(Thread& thread, uint32_t count) { thread.locals.resize(thread.locals.size() - count); }

void reset_local(Thread& thread, void* address) {
  for (LocalArray& local : thread.locals) {
    if (local.address == reinterpret_cast<uintptr_t>(address)) local.is_written.clear();
  }
}

uint32_t barrier(Thread& thread, SiteId site, uint32_t predicate) {
  return wait_at_barrier(thread, site, predicate != 0);
}

void fence(Thread& thread, SiteId site) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  Execution& execution = execution_of(thread);
  if (execution.options.check)
    execution.ordering.fence(thread, execution.site(site).operation == Operation::FenceDevice);
}

void print(Thread& thread, SiteId site, const void* format, const void* arguments) {
  if (!format_print(thread, site, format, arguments)) {
    return report(thread, {Fault::OutOfBounds, site}, [&] {
      return Report{cat("out of bounds: ", describe(thread), " prints from memory outside every array"), 0,
                    "the format and each %s must end in NUL, and each conversion needs an argument"};
    });
  }
  // The scheduler passes the text on, and then this thread goes on first.
  thread.block->ready.push_front(&thread);
  suspend(thread);
}

void overflow(Thread& thread, SiteId id, int64_t left, int64_t right) {
  report(thread, {Fault::Overflow, id}, [&] {
    const host::Site& site = execution_of(thread).site(id);
    const char sign = site.operation == Operation::Add        ? '+'
                      : site.operation == Operation::Subtract ? '-'
                                                              : '*';
    return Report{cat("signed overflow: ", left, ' ', sign, ' ', right, " does not fit in i", site.bits,
                      ", in ", describe(thread))};
  });
}

void fail(Thread& thread, SiteId site, uint32_t failure_kind, const char* text, int64_t value,
          int64_t limit) {
  const auto kind = static_cast<FailureKind>(failure_kind);
  const bool is_assertion = kind == FailureKind::Assertion || kind == FailureKind::Exception;
  report(thread, {is_assertion ? Fault::Assertion : Fault::OutOfBounds, site, text},
         [&] { return Report{cat(describe_failure(kind, text, value, limit), ", in ", describe(thread))}; });
  if (is_assertion) end_thread(thread);
  thread.went_out_of_bounds = true;
}

void leave_kernel(Thread& thread, SiteId site) {
  if (thread.exit == 0) thread.exit = site;
}

void abandon(Thread& thread, SiteId site) {
  const Operation why = execution_of(thread).site(site).operation;
  if (why != Operation::Stop) {
    report(thread, {Fault::Other, site}, [&] {
      return Report{why == Operation::StackOverflow
                        ? cat("stack overflow: the recursion goes too deep, in ", describe(thread))
                        : cat(describe(thread),
                              " did something undefined, such as a signed overflow; --check finds it")};
    });
  }
  end_launch(thread);
}

// An exception cannot pass through native kernel code.
template <auto Hook, class... Arguments>
std::invoke_result_t<decltype(Hook), Thread&, Arguments...> guarded(host::ThreadState* state,
                                                                    Arguments... arguments) {
  auto& thread = static_cast<Thread&>(*state);
  try {
    return Hook(thread, arguments...);
  } catch (const std::bad_alloc&) {
    execution_of(thread).ran_out_of_memory = true;
    unlock_atomic(thread);
  }
  end_launch(thread);
}

}  // namespace

const host::Hooks& hooks() {
  static constexpr host::Hooks table{
      .current_thread = []() -> host::ThreadState* { return &current_thread(); },
      .access = guarded<check_access>,
      .after_atomic = guarded<after_atomic>,
      .enter_local = guarded<enter_local>,
      .leave_locals = guarded<leave_locals>,
      .reset_local = guarded<reset_local>,
      .barrier = guarded<barrier>,
      .fence = guarded<fence>,
      .warp = guarded<join_warp_operation>,
      .use_undefined = guarded<use_undefined>,
      .store_undefined = guarded<store_undefined>,
      .load_undefined = guarded<load_undefined>,
      .print = guarded<print>,
      .overflow = [](SiteId site, int64_t left,
                     int64_t right) { guarded<overflow>(&current_thread(), site, left, right); },
      .fail = guarded<fail>,
      .leave_kernel = guarded<leave_kernel>,
      .abandon = guarded<abandon>,
  };
  return table;
}

}  // namespace kirc::cpu
