#include "runtime/cpu/ordering.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <span>

#include "runtime/cpu/execution.h"

namespace kirc::cpu {
namespace {

constexpr uint32_t whole_block = 1024;

uint64_t releaser(uint32_t block, uint32_t thread) { return (uint64_t{block} << 32) | thread; }

void learn(Knowledge& knowledge, const Knowledge& more) {
  for (const auto& [address, releases] : more) knowledge[address] = std::max(knowledge[address], releases);
}

bool has_seen(const Knowledge& knowledge, uintptr_t address, uint64_t number) {
  const auto found = knowledge.find(address);
  return found != knowledge.end() && found->second >= number;
}

}  // namespace

bool Ordering::was_released(const Stamp& earlier, const Thread& thread) {
  const Block& block = *thread.block;
  if (thread.order->knowledge.empty() && block.order.knowledge.empty()) return false;
  const std::scoped_lock lock(mutex_);
  for (const uint32_t who : {uint32_t{earlier.thread}, whole_block}) {
    const auto log = releases_.find(releaser(earlier.block, who));
    if (log == releases_.end()) continue;
    for (const Release& release : llvm::reverse(log->second)) {
      if (release.tick <= earlier.tick || (!release.whole_device && earlier.block != block.stamp)) continue;
      if (has_seen(thread.order->knowledge, release.address, release.number) ||
          has_seen(block.order.knowledge, release.address, release.number)) {
        return true;
      }
    }
  }
  return false;
}

void Ordering::barrier(Block& block) const {
  block.order.barrier_tick = ++block.order.tick;
  if (!has_fences_.load(std::memory_order_relaxed)) return;
  for (const Thread& thread : block.threads)
    learn(block.order.knowledge, std::exchange(thread.order->knowledge, {}));
}

void Ordering::sync_warp(Thread* warp, uint32_t lanes) {
  const Tick now = ++warp->block->order.tick;
  ThreadOrder joint;
  for_each_lane(lanes, [&](int lane) {
    const ThreadOrder& own = *warp[lane].order;
    for (int other = 0; other < host::warp_size; ++other)
      joint.lanes[other] = std::max(joint.lanes[other], own.lanes[other]);
    joint.lanes[lane] = now;
    learn(joint.knowledge, own.knowledge);
  });
  for_each_lane(lanes, [&](int lane) {
    warp[lane].order->lanes = joint.lanes;
    warp[lane].order->knowledge = joint.knowledge;
  });
}

void Ordering::fence(Thread& thread, bool whole_device) {
  BlockOrder& block = thread.block->order;
  (whole_device ? thread.order->device_fence : thread.order->block_fence) = {++block.tick,
                                                                             block.barrier_tick};
  block.first_fence_tick = std::min(block.first_fence_tick, block.tick);
  has_fences_ = true;
}

void Ordering::release(Thread& thread, uintptr_t address) {
  if (!has_fences_.load(std::memory_order_relaxed)) return;
  const Block& block = *thread.block;
  const ThreadOrder& own = *thread.order;
  const std::scoped_lock lock(mutex_);
  Atomic& atomic = atomics_[address];
  const uint64_t number = ++atomic.releases;
  const auto record = [&](uint32_t who, Tick tick, bool whole_device) {
    std::vector<Release>& log = releases_[releaser(block.stamp, who)];
    // A thread that spins would repeat its last release, which says more.
    const auto repeats = [&](const Release& last) {
      return last.tick >= tick && last.address == address && last.whole_device >= whole_device;
    };
    if (tick > 0 && std::none_of(log.end() - std::min<ptrdiff_t>(std::ssize(log), 4), log.end(), repeats))
      log.push_back({tick, address, number, whole_device});
  };
  const auto publish = [&](const Thread& fencer, bool whole_device) {
    const Fence& fence = whole_device ? fencer.order->device_fence : fencer.order->block_fence;
    if (fence.tick == 0) return;
    record(fencer.index, fence.tick, whole_device);
    record(whole_block, fence.barrier_tick, whole_device);
    const uint32_t first = fencer.index - fencer.lane;
    for (uint32_t lane = 0; lane < host::warp_size; ++lane) {
      if (const Tick tick = fencer.order->lanes[lane]; tick > 0 && tick < fence.tick)
        record(first + lane, tick, whole_device);
    }
  };
  // Another thread's fence serves too, when a barrier or syncwarp lies between it and this write.
  const bool others_may_serve =
      block.order.first_fence_tick < std::max(block.order.barrier_tick, std::ranges::max(own.lanes));
  for (const Thread& fencer :
       others_may_serve ? std::span(block.threads) : std::span<const Thread>(&thread, 1)) {
    const bool same_warp = fencer.index - fencer.lane == thread.index - thread.lane;
    const Tick behind = &fencer == &thread
                            ? block.order.tick + 1
                            : std::max(block.order.barrier_tick, same_warp ? own.lanes[fencer.lane] : 0);
    if (fencer.order->device_fence.tick < behind) publish(fencer, /*whole_device=*/true);
    if (fencer.order->block_fence.tick < behind) publish(fencer, /*whole_device=*/false);
  }
  if (own.device_fence.tick == 0 && own.block_fence.tick == 0) return;
  learn(atomic.knowledge, own.knowledge);
  learn(atomic.knowledge, block.order.knowledge);
}

void Ordering::acquire(Thread& thread, uintptr_t address) {
  if (!has_fences_.load(std::memory_order_relaxed)) return;
  const std::scoped_lock lock(mutex_);
  const auto atomic = atomics_.find(address);
  if (atomic == atomics_.end()) return;
  thread.order->knowledge[address] = atomic->second.releases;
  learn(thread.order->knowledge, atomic->second.knowledge);
}

}  // namespace kirc::cpu
