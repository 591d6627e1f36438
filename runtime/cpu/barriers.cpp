#include <algorithm>

#include "compiler/support/text.h"
#include "runtime/cpu/execution.h"

namespace kirc::cpu {
namespace {

Thread* find_thread(Block& block, Activity activity) {
  const auto found = std::ranges::find(block.threads, activity, &Thread::activity);
  return found == block.threads.end() ? nullptr : &*found;
}

// A thread that returned is excused from syncthreads. One that went round the barrier is not.
void check_convergence(Block& block, const Thread& first) {
  Execution& execution = block.worker->execution;
  const bool is_grid_sync = execution.site(first.site).operation == Operation::GridSync;
  for (const Thread& other : block.threads) {
    const bool waits = other.activity == Activity::AtBarrier;
    if (waits ? other.site == first.site : !went_round(other, first.site) && !is_grid_sync) continue;
    execution.findings.add({Fault::DivergentBarrier, first.site}, rank_of(first), [&] {
      const std::string message =
          cat("divergent barrier: ", describe(first), " waits here, but ", describe(other));
      if (waits) return Report{message + " waits at another barrier", other.site, "the other barrier"};
      if (is_grid_sync) return Report{message + " has ended; every thread must call grid_sync"};
      return Report{message + " went round it; a thread that is to take no part must 'return' before it"};
    });
    return;
  }
}

}  // namespace

bool went_round(const Thread& thread, SiteId meeting) {
  const Execution& execution = execution_of(thread);
  return execution.site(thread.exit).operation == Operation::LastLine ||
         std::ranges::count(execution.site(meeting).later_returns, thread.exit) > 0;
}

uint32_t wait_at_barrier(Thread& thread, SiteId site, bool predicate) {
  Block& block = *thread.block;
  thread.activity = Activity::AtBarrier;
  thread.site = site;
  ++block.at_barrier;
  block.predicates_held += predicate ? 1 : 0;
  try_to_complete_barrier(block);
  suspend(thread);
  return block.barrier_result;
}

void try_to_complete_barrier(Block& block) {
  if (block.at_barrier + block.left < block.threads.size()) return;
  const Execution& execution = block.worker->execution;
  const Thread& first = *find_thread(block, Activity::AtBarrier);
  if (execution.options.check) check_convergence(block, first);
  if (execution.site(first.site).operation != Operation::GridSync) release_barrier(block);
}

void release_barrier(Block& block) {
  Execution& execution = block.worker->execution;
  if (execution.options.check) execution.ordering.barrier(block);
  block.barrier_result = (std::exchange(block.at_barrier, 0) << 16) | std::exchange(block.predicates_held, 0);
  for (Thread& thread : block.threads) {
    if (thread.activity != Activity::AtBarrier) continue;
    thread.activity = Activity::Running;
    block.ready.push_back(&thread);
  }
}

// Barriers alone cannot do this, so some lane waits for another that has gone elsewhere.
void report_stuck_block(Block& block) {
  const Thread& waiter = *find_thread(block, Activity::InWarpOperation);
  const Thread* absent = &waiter;
  for_each_lane(waiter.mask, [&](int lane) {
    const uint32_t index = waiter.index - waiter.lane + lane;
    if (absent != &waiter || index >= block.threads.size()) return;
    const Thread& other = block.threads[index];
    if (!other.has_left() && !waits_together(waiter, other)) absent = &other;
  });
  block.worker->execution.findings.add({Fault::WarpMask, waiter.site}, 0, [&] {
    const std::string instead = absent->activity == Activity::AtBarrier ? "at a barrier"
                                : absent->mask != waiter.mask ? "with the mask " + mask_text(absent->mask)
                                                              : "in another operation";
    return Report{
        cat("deadlock from a warp mask that does not match: ", describe(waiter), " waits for the lanes ",
            mask_text(waiter.mask), ", but lane ", absent->lane, " waits ", instead),
        absent->site, cat("lane ", absent->lane, " waits here")};
  });
}

}  // namespace kirc::cpu
