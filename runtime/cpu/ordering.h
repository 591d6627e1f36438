// Which accesses are ordered before which: the happens-before relation of the race checker.
//
// Each block counts its synchronising events in ticks, and an access is stamped with the block's tick. An
// earlier access is ordered before a thread's present when it is the thread's own; when a barrier, syncwarp
// or grid_sync lies between them; or when its thread then ran a fence and wrote an atomic, and this thread
// has since read that atomic. The last case passes on through further atomics and barriers. That a thread
// which reads an atomic comes after the writes to it is kept in the atomic's shadow, by accesses.cpp.
#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "compiler/backends/host/program.h"

namespace kirc::cpu {

struct Block;
struct Thread;

using Tick = uint32_t;

struct Stamp {
  uint32_t block;
  Tick tick;
  uint32_t thread : 10;
  uint32_t site : 22;  // 0: no access
};

// A node in a graph that only grows. Knowing one is knowing all that it leads to. 0 is nothing.
using Knowledge = uint32_t;

// What one fence has put behind it.
struct Fence {
  Tick tick = 0;          // its thread's accesses before this
  Tick barrier_tick = 0;  // and those of its whole block before this
};

struct OwnWrite {
  uintptr_t address = 0;
  uint32_t size = 0;
  Tick tick = 0;

  bool operator==(const OwnWrite&) const = default;
};

struct ThreadOrder {
  // The accesses of each lane before this tick are behind the thread.
  std::array<Tick, host::warp_size> lanes{};
  Knowledge knowledge = 0;
  // Kept apart, so that a thread which spins on one atomic adds nothing to the graph.
  uintptr_t last_read = 0;
  Knowledge from_last_read = 0;
  uintptr_t last_released = 0;
  Tick last_release_tick = 0;
  Fence block_fence;
  Fence device_fence;
  std::array<OwnWrite, 8> own_writes;  // some of its latest, to global memory

  OwnWrite& own_write_at(uintptr_t address) { return own_writes[address / 4 % own_writes.size()]; }
};

struct BlockOrder {
  Tick tick = 1;
  Tick barrier_tick = 0;
  Tick grid_tick = 0;
  Tick first_fence_tick = ~Tick{0};
  Knowledge knowledge = 0;
};

class Ordering {
 public:
  bool is_before(const Stamp& earlier, const Thread& thread);  // inline, in execution.h

  bool has_fences() const { return has_fences_.load(std::memory_order_relaxed); }

  void barrier(Block& block);
  void sync_warp(Thread* warp, uint32_t lanes);
  void fence(Thread& thread, bool whole_device);
  // Before a thread writes an atomic, and after it has read one.
  void release(Thread& thread, uintptr_t address);
  void acquire(Thread& thread, uintptr_t address);

 private:
  struct Node {
    uintptr_t address;  // of the atomic that was written; 0 when the node only joins others
    std::array<Knowledge, 3> earlier;
    uint64_t visited_in = 0;
  };
  struct Release {
    Tick tick;  // accesses before this were released
    Knowledge node;
  };

  bool was_released(const Stamp& earlier, const Thread& thread);
  Knowledge join(Knowledge a, Knowledge b);
  Knowledge all_known(ThreadOrder& thread);
  void publish(const Thread& fencer, bool whole_device, Knowledge node);

  std::atomic<bool> has_fences_ = false;
  std::mutex mutex_;
  std::vector<Node> nodes_{1};
  uint64_t searches_ = 0;
  std::unordered_map<uintptr_t, Knowledge> latest_;              // for each atomic
  std::unordered_map<uint64_t, std::vector<Release>> releases_;  // of a thread, or of a whole block
};

}  // namespace kirc::cpu
