// One launch on the CPU device.
//
// Each core has a worker, which takes blocks one at a time. A block's threads run in turn on one fiber until
// one of them has to wait; only then does the next get a fiber of its own. When every thread of a worker's
// blocks is waiting for some other block, the worker takes one more.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include <bit>
#include <deque>

#include "compiler/backends/host/program.h"
#include "compiler/support/stack_switch.h"
#include "runtime/cpu/findings.h"
#include "runtime/cpu/ordering.h"
#include "runtime/cpu/pages.h"
#include "runtime/launch.h"

namespace kirc::cpu {

using host::ArrayId;
using host::Operation;
using host::SiteId;

struct Execution;
struct Worker;

enum class Activity : uint8_t { Running, AtBarrier, InWarpOperation, Gone };

struct LocalArray {
  ArrayId id;
  uintptr_t address;
  std::vector<bool> is_written;  // for the checker, by grain
};

// Brent's search for a repeated state in a thread that spins.
struct SpinWatch {
  uint64_t epoch = 0;
  uint64_t saved_hash = 0;
  uint64_t turns = 0;
  bool repeats = false;
};

struct Thread : host::ThreadState {
  Block* block = nullptr;
  uint32_t index = 0;
  Activity activity = Activity::Running;
  SiteId exit = 0;                  // for the checker: where it left the kernel
  bool went_out_of_bounds = false;  // what it does after that is not worth reporting
  uint32_t refused_atomics = 0;
  void* context = nullptr;     // to resume it
  std::byte* stack = nullptr;  // the lowest address

  // Where it waits, or last used an atomic, and what it brought there.
  SiteId site = 0;
  uint32_t mask = 0;
  host::WarpWords* words = nullptr;

  uint32_t patience = 0;  // used up by atomics; then the others get a turn
  SpinWatch watch;
  std::vector<LocalArray> locals;
  std::unique_ptr<ThreadOrder> order;        // for the checker
  std::atomic<bool>* atomic_lock = nullptr;  // held, during an atomic

  bool has_left() const { return activity == Activity::Gone; }
};

struct Block {
  Worker* worker = nullptr;
  uint64_t number = 0;
  uint32_t stamp = 0;  // the number, as far as a Stamp holds it
  std::vector<Thread> threads;
  Pages shared;
  std::vector<Pages> shared_shadows;  // for the checker, by ArrayId
  BlockOrder order;
  llvm::DenseMap<uintptr_t, host::Undefined> undefined_bytes;  // of shared and local memory

  uint32_t started = 0;
  uint32_t left = 0;
  uint32_t at_barrier = 0;
  uint32_t predicates_held = 0;
  uint32_t barrier_result = 0;
  uint32_t in_warp_operations = 0;
  std::optional<uint64_t> awaited_grid_sync;
  std::deque<Thread*> ready;
  std::vector<Thread*> spinning;
};

struct Worker {
  Execution& execution;
  void* context = nullptr;  // the scheduler's, while a thread runs
  StackExtent own_stack;
  std::vector<Pages> stack_memory;
  std::vector<std::byte*> free_stacks;
  bool made_progress = false;  // memory changed, or a thread left
  std::string printed;
  alignas(16) std::array<std::byte, 16> scratch{};  // takes the accesses that the checker refuses
};

// An argument, with what the checker remembers about it. Arguments that overlap share a shadow.
struct ArgumentRegion {
  const ArgumentMemory* memory = nullptr;
  bool is_protected = false;  // a write to it is refused
  std::byte* shadow = nullptr;
  uintptr_t shadow_origin = 0;
  int grain_shift = 0;
};

struct Execution {
  const host::Program& program;
  const host::Kernel& kernel;
  const Launch& launch;
  const PackedArguments& arguments;
  const CpuOptions& options;

  Findings findings{program};
  Ordering ordering;
  std::atomic<bool> stop = false;
  std::atomic<bool> ran_out_of_memory = false;
  std::vector<host::Bounds> bounds;      // by slot
  std::vector<ArgumentRegion> regions;   // by slot
  std::vector<ArrayId> searched_arrays;  // where an access may lie, besides its thread's local arrays
  std::vector<Pages> shadows;
  // By address. If a thread can learn from an atomic, the checker must record them in their true order.
  bool orders_atomics = false;
  std::array<std::atomic<bool>, 256> atomic_locks{};
  std::mutex print_mutex;

  const host::Site& site(SiteId id) const { return program.sites[id]; }
};

inline Execution& execution_of(const Thread& thread) { return thread.block->worker->execution; }

inline bool Ordering::is_before(const Stamp& earlier, const Thread& thread) {
  const Block& block = *thread.block;
  if (earlier.site == 0 || earlier.tick < block.order.grid_tick) return true;
  if (earlier.block == block.stamp) {
    if (earlier.thread == thread.index || earlier.tick < block.order.barrier_tick) return true;
    const bool same_warp = earlier.thread / host::warp_size == thread.index / host::warp_size;
    if (same_warp && earlier.tick < thread.order->lanes[earlier.thread % host::warp_size]) return true;
  }
  return has_fences_.load(std::memory_order_relaxed) && was_released(earlier, thread);
}

// The place of a thread in its block, or of a block in the grid.
inline Dim3 unflatten(int64_t number, const Dim3& in) {
  return {number % in.x, number / in.x % in.y, number / in.x / in.y};
}

template <class Visit>
void for_each_lane(uint32_t lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

// scheduler.cpp
Status run_blocks(Execution& execution);

// threads.cpp
void begin_block(Block& block, uint64_t number);
// Runs the block's threads until none can go on. Those that spin have had one turn.
void run_threads(Block& block);
Thread& current_thread();
// Returns when the thread has been put in its block's `ready` queue and its turn has come.
void suspend(Thread& thread);
[[noreturn]] void end_thread(Thread& thread);
[[noreturn]] void end_launch(Thread& thread);
// Whether the suspended thread has been in exactly this state before, with no memory changed since.
bool repeats_itself(Thread& thread, uint64_t epoch);
std::string describe(const Thread& thread);
// Adds a finding about the thread. Only the checker goes on after one.
void report(Thread& thread, const Findings::Key& key, llvm::function_ref<Report()> describe);
uint64_t rank_of(const Thread& thread);

// barriers.cpp
uint32_t wait_at_barrier(Thread& thread, SiteId site, bool predicate);
// Whether the thread passed a barrier or warp operation by, rather than returning before it.
bool went_round(const Thread& thread, SiteId meeting);
// Lets the threads go if all that remain have arrived; at a grid_sync, leaves that to the scheduler.
void try_to_complete_barrier(Block& block);
void release_barrier(Block& block);
// For a block in which every thread waits for another of the same block.
void report_stuck_block(Block& block);

// warps.cpp
void join_warp_operation(Thread& thread, SiteId site, uint32_t mask, host::WarpWords* words);
// After the thread has left: completes the operations that were waiting only for it.
void retry_warp_operations(Thread& thread);
// Whether `other` waits in the same operation as `waiter`, with the same mask.
bool waits_together(const Thread& waiter, const Thread& other);
std::string mask_text(uint32_t mask);
// False when no thread waits in activemask().
bool release_active_mask(Block& block);

// warp_results.cpp. Replaces the operands in the words of `lanes` with the results.
void compute_warp_results(Operation operation, Thread* warp, uint32_t lanes);
// The lane that a shuffle reads, given its operands.
int shuffle_source(Operation operation, int lane, const host::WarpWords& operands);

// undefined.cpp
// Passes on what is undefined among the values of a shuffle, before its results replace its operands.
void shuffle_undefined(Operation operation, Thread* warp, uint32_t lanes);
void use_undefined(Thread& thread, SiteId site, host::Undefined undefined);
void store_undefined(Thread& thread, SiteId site, void* address, uint64_t size, host::Undefined undefined);
host::Undefined load_undefined(Thread& thread, void* address, uint64_t size);

// arguments.cpp
void prepare_arguments(Execution& execution);

// accesses.cpp
void* check_access(Thread& thread, SiteId site, void* address, uint64_t size);
void unlock_atomic(Thread& thread);
// From `address` to the end of the array that holds it; empty when none does.
std::string_view rest_of_array(Thread& thread, SiteId site, const void* address);

// print.cpp
// On the worker's own stack, because it calls the host program.
void flush_printed(Worker& worker);
// False, with nothing added, when the format, an argument or a string does not lie inside an array.
bool format_print(Thread& thread, SiteId site, const void* format, const void* arguments);

// hooks.cpp
const host::Hooks& hooks();

}  // namespace kirc::cpu
