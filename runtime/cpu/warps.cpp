// The lanes of a warp meeting in an operation.
#include <llvm/ADT/StringExtras.h>

#include "compiler/support/text.h"
#include "runtime/cpu/execution.h"

namespace kirc::cpu {
namespace {

Thread* warp_of(Thread& thread) { return &thread - thread.lane; }

uint32_t existing_lanes(const Thread& thread) {
  const size_t count = thread.block->threads.size() - (thread.index - thread.lane);
  return count >= host::warp_size ? ~0U : (1U << count) - 1;
}

Operation operation_of(const Thread& thread) { return execution_of(thread).site(thread.site).operation; }

void check_participants(Thread& waiter, uint32_t lanes) {
  Thread* warp = warp_of(waiter);
  const Operation operation = operation_of(waiter);
  const auto mismatch = [&](const Thread& thread, const std::string& why) {
    execution_of(thread).findings.add({Fault::WarpMask, thread.site}, rank_of(thread), [&] {
      return Report{cat("the warp mask does not match: ", describe(thread), why)};
    });
  };
  if (operation >= Operation::LoadMatrix && lanes != ~0U) {
    return mismatch(waiter,
                    cat(" is one of the lanes ", mask_text(lanes), ", and a matrix operation needs all 32"));
  }
  for (uint32_t absent = waiter.mask & existing_lanes(waiter) & ~lanes; absent != 0; absent &= absent - 1) {
    if (!went_round(warp[std::countr_zero(absent)], waiter.site)) continue;
    return mismatch(warp[std::countr_zero(lanes)],
                    cat(" names the lanes ", mask_text(waiter.mask), ", but lane ", std::countr_zero(absent),
                        " never made this call"));
  }
}

void release(Thread* warp, uint32_t lanes) {
  for_each_lane(lanes, [&](int lane) {
    warp[lane].activity = Activity::Running;
    --warp->block->in_warp_operations;
    warp->block->ready.push_back(&warp[lane]);
  });
}

void try_to_complete(Thread& waiter) {
  const Operation operation = operation_of(waiter);
  if (operation == Operation::ActiveMask) return;
  Thread* warp = warp_of(waiter);
  uint32_t lanes = 0;
  // From the top, because lanes mostly arrive in rising order.
  for (uint32_t named = waiter.mask & existing_lanes(waiter); named != 0; named ^= std::bit_floor(named)) {
    const Thread& other = warp[std::bit_width(named) - 1];
    if (other.has_left()) continue;
    if (!waits_together(waiter, other)) return;
    lanes |= std::bit_floor(named);
  }
  if (execution_of(waiter).options.check) {
    check_participants(waiter, lanes);
    if (operation == Operation::SyncWarp) execution_of(waiter).ordering.sync_warp(warp, lanes);
    if (operation >= Operation::ShuffleIndex && operation <= Operation::ShuffleXor)
      shuffle_undefined(operation, warp, lanes);
  }
  compute_warp_results(operation, warp, lanes);
  release(warp, lanes);
}

}  // namespace

std::string mask_text(uint32_t mask) { return "0x" + llvm::utohexstr(mask, /*LowerCase=*/true, /*Width=*/8); }

bool waits_together(const Thread& waiter, const Thread& other) {
  return other.activity == Activity::InWarpOperation && other.mask == waiter.mask &&
         (other.site == waiter.site || operation_of(other) == operation_of(waiter));
}

void join_warp_operation(Thread& thread, SiteId site, uint32_t mask, host::WarpWords* words) {
  if ((mask >> thread.lane & 1) == 0) {
    return report(thread, {Fault::WarpMask, site}, [&] {
      return Report{cat("the warp mask does not match: ", describe(thread), " is lane ", thread.lane,
                        ", which its mask ", mask_text(mask), " leaves out")};
    });
  }
  thread.activity = Activity::InWarpOperation;
  thread.site = site;
  thread.mask = mask;
  thread.words = words;
  ++thread.block->in_warp_operations;
  try_to_complete(thread);
  suspend(thread);
}

void retry_warp_operations(Thread& thread) {
  for_each_lane(existing_lanes(thread), [&](int lane) {
    Thread& other = warp_of(thread)[lane];
    if (other.activity == Activity::InWarpOperation) try_to_complete(other);
  });
}

// Lanes are as converged as they can be: activemask() waits until nothing else can run, and then the call
// that comes first in the code goes ahead, so that its lanes can catch the others up.
bool release_active_mask(Block& block) {
  bool released = false;
  for (size_t first = 0; first < block.threads.size(); first += host::warp_size) {
    Thread* warp = &block.threads[first];
    SiteId earliest = ~SiteId{0};
    uint32_t lanes = 0;
    for_each_lane(existing_lanes(*warp), [&](int lane) {
      const Thread& thread = warp[lane];
      if (thread.activity != Activity::InWarpOperation || operation_of(thread) != Operation::ActiveMask ||
          thread.site > earliest)
        return;
      lanes = (std::exchange(earliest, thread.site) == thread.site ? lanes : 0) | (1U << lane);
    });
    compute_warp_results(Operation::ActiveMask, warp, lanes);
    release(warp, lanes);
    released |= lanes != 0;
  }
  return released;
}

}  // namespace kirc::cpu
