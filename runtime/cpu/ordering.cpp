#include "runtime/cpu/ordering.h"

#include <llvm/ADT/SmallVector.h>

#include <algorithm>
#include <span>

#include "runtime/cpu/execution.h"

namespace kirc::cpu {
namespace {

constexpr uint32_t whole_block = 1024;

// The device's fences and the block's have a log each, so that the ticks in a log only rise.
uint64_t log_of(uint32_t block, uint32_t thread, bool whole_device) {
  return (uint64_t{block} << 32) | (thread << 1) | (whole_device ? 1 : 0);
}

}  // namespace

Knowledge Ordering::join(Knowledge a, Knowledge b) {
  if (a == 0 || b == 0 || a == b) return std::max(a, b);
  nodes_.push_back({0, {a, b}});
  return nodes_.size() - 1;
}

Knowledge Ordering::all_known(ThreadOrder& thread) {
  return thread.knowledge = join(thread.knowledge, std::exchange(thread.from_last_read, 0));
}

// Searches back from what the thread knows, newest first, for a release that covers the access.
bool Ordering::was_released(const Stamp& earlier, const Thread& thread) {
  const Block& block = *thread.block;
  llvm::SmallVector<Knowledge> frontier{thread.order->knowledge, thread.order->from_last_read,
                                        block.order.knowledge};
  if (std::ranges::max(frontier) == 0) return false;
  const std::scoped_lock lock(mutex_);
  llvm::SmallVector<std::span<const Release>, 4> covering;
  Knowledge oldest = ~Knowledge{0};
  for (const uint32_t who : {uint32_t{earlier.thread}, whole_block}) {
    for (const bool whole_device : {true, false}) {
      const auto log = releases_.find(log_of(earlier.block, who, whole_device));
      if (log == releases_.end() || (!whole_device && earlier.block != block.stamp)) continue;
      const auto first = std::ranges::upper_bound(log->second, earlier.tick, {}, &Release::tick);
      if (first != log->second.end())
        oldest = std::min(oldest, covering.emplace_back(first, log->second.end()).front().node);
    }
  }
  ++searches_;
  for (std::ranges::make_heap(frontier); !frontier.empty() && frontier.front() >= oldest;) {
    std::ranges::pop_heap(frontier);
    const Knowledge known = frontier.pop_back_val();
    Node& node = nodes_[known];
    if (std::exchange(node.visited_in, searches_) == searches_) continue;
    for (const std::span<const Release> log : covering) {
      // A later write to the same atomic leads to the first, however many lie between.
      const bool follows_first =
          known >= log.front().node && node.address == nodes_[log.front().node].address;
      if (follows_first || std::ranges::binary_search(log, known, {}, &Release::node)) return true;
    }
    for (const Knowledge next : node.earlier) {
      frontier.push_back(next);
      std::ranges::push_heap(frontier);
    }
  }
  return false;
}

void Ordering::barrier(Block& block) {
  block.order.barrier_tick = ++block.order.tick;
  if (!has_fences_.load(std::memory_order_relaxed)) return;
  const std::scoped_lock lock(mutex_);
  for (const Thread& thread : block.threads) {
    block.order.knowledge = join(block.order.knowledge, all_known(*thread.order));
    thread.order->knowledge = 0;
  }
}

void Ordering::sync_warp(Thread* warp, uint32_t lanes) {
  const Tick now = ++warp->block->order.tick;
  ThreadOrder joint;
  std::unique_lock lock(mutex_, std::defer_lock);
  if (has_fences_.load(std::memory_order_relaxed)) lock.lock();
  for_each_lane(lanes, [&](int lane) {
    ThreadOrder& own = *warp[lane].order;
    for (int other = 0; other < host::warp_size; ++other)
      joint.lanes[other] = std::max(joint.lanes[other], own.lanes[other]);
    joint.lanes[lane] = now;
    if (lock) joint.knowledge = join(joint.knowledge, all_known(own));
  });
  for_each_lane(lanes, [&](int lane) {
    warp[lane].order->lanes = joint.lanes;
    warp[lane].order->knowledge = joint.knowledge;
  });
}

void Ordering::fence(Thread& thread, bool whole_device) {
  BlockOrder& block = thread.block->order;
  Fence& latest = whole_device ? thread.order->device_fence : thread.order->block_fence;
  latest = {++block.tick, block.barrier_tick};
  thread.order->last_released = 0;
  block.first_fence_tick = std::min(block.first_fence_tick, block.tick);
  has_fences_ = true;
}

// Records that `node` carries what the thread's last fence put behind it.
void Ordering::publish(const Thread& fencer, bool whole_device, Knowledge node) {
  const Fence& fence = whole_device ? fencer.order->device_fence : fencer.order->block_fence;
  if (fence.tick == 0) return;
  const auto record = [&](uint32_t who, Tick tick) {
    if (tick == 0) return;
    std::vector<Release>& log = releases_[log_of(fencer.block->stamp, who, whole_device)];
    // Rounding a tick up can only hide a race.
    if (!log.empty()) tick = std::max(tick, log.back().tick);
    if (!log.empty() && log.back().node == node) log.pop_back();
    log.push_back({tick, node});
  };
  record(fencer.index, fence.tick);
  record(whole_block, fence.barrier_tick);
  for (uint32_t lane = 0; lane < host::warp_size; ++lane) {
    if (const Tick tick = fencer.order->lanes[lane]; tick < fence.tick)
      record(fencer.index - fencer.lane + lane, tick);
  }
}

void Ordering::release(Thread& thread, uintptr_t address) {
  const Block& block = *thread.block;
  ThreadOrder& own = *thread.order;
  // Another thread's fence serves too, when a barrier or syncwarp lies between it and this write.
  const Tick last_meeting = std::max(block.order.barrier_tick, std::ranges::max(own.lanes));
  const bool others_may_serve = block.order.first_fence_tick < last_meeting;
  if (!others_may_serve && own.device_fence.tick == 0 && own.block_fence.tick == 0) return;
  const bool repeats =
      own.last_released == address && own.last_read == address && own.last_release_tick >= last_meeting;
  if (repeats) return;
  own.last_released = address;
  own.last_release_tick = block.order.tick;

  const std::scoped_lock lock(mutex_);
  const Node node{address, {latest_[address], all_known(own), block.order.knowledge}};
  nodes_.push_back(node);
  const Knowledge made = latest_[address] = nodes_.size() - 1;
  for (const Thread& fencer :
       others_may_serve ? std::span(block.threads) : std::span<const Thread>(&thread, 1)) {
    const bool same_warp = fencer.index - fencer.lane == thread.index - thread.lane;
    const Tick behind = &fencer == &thread
                            ? block.order.tick + 1
                            : std::max(block.order.barrier_tick, same_warp ? own.lanes[fencer.lane] : 0);
    if (fencer.order->device_fence.tick < behind) publish(fencer, /*whole_device=*/true, made);
    if (fencer.order->block_fence.tick < behind) publish(fencer, /*whole_device=*/false, made);
  }
}

void Ordering::acquire(Thread& thread, uintptr_t address) {
  if (!has_fences_.load(std::memory_order_relaxed)) return;
  const std::scoped_lock lock(mutex_);
  const auto latest = latest_.find(address);
  if (latest == latest_.end()) return;
  ThreadOrder& own = *thread.order;
  if (std::exchange(own.last_read, address) != address) {
    all_known(own);
    own.last_released = 0;
  }
  own.from_last_read = latest->second;
}

}  // namespace kirc::cpu
