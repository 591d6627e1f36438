// A block's threads, as fibers.
#include <boost/context/detail/fcontext.hpp>
#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/xxhash.h>

#include "runtime/cpu/execution.h"

namespace kirc::cpu {
namespace {

// Boost's fiber class unwinds a stack that is dropped, which native kernel code cannot survive.
namespace fibers = boost::context::detail;

constexpr size_t hook_stack_bytes = 48 << 10;
constexpr size_t recursion_stack_bytes = 256 << 10;
constexpr size_t stacks_per_allocation = 32;
constexpr size_t page_bytes = 4096;

thread_local Thread* running = nullptr;

// The part that is left when the kernel's own test of the stack fails.
size_t stack_reserve(const host::Program& program) { return hook_stack_bytes + (2 * program.frame_bytes); }

size_t stack_bytes(const host::Program& program) {
  const size_t bytes =
      stack_reserve(program) + (program.has_calls ? recursion_stack_bytes + program.frame_bytes : 0);
  // The odd part spreads the tops of the stacks over the cache's sets.
  return (bytes / page_bytes * page_bytes) + page_bytes + 320;
}

std::byte* take_stack(Worker& worker) {
  if (worker.free_stacks.empty()) {
    const size_t bytes = stack_bytes(worker.execution.program);
    std::byte* memory = worker.stack_memory.emplace_back(bytes * stacks_per_allocation).data();
    worker.free_stacks.reserve(worker.stack_memory.size() * stacks_per_allocation);
    for (size_t at = 0; at < stacks_per_allocation; ++at) worker.free_stacks.push_back(memory + (at * bytes));
  }
  std::byte* stack = worker.free_stacks.back();
  worker.free_stacks.pop_back();
  return stack;
}

// What a fiber tells the scheduler as it switches back: the thread that now waits, or null when it is done.
void switch_to(void* context, StackExtent stack, void* message) {
  void* saved = nullptr;
  start_stack_switch(&saved, stack);
  const fibers::transfer_t back = fibers::jump_fcontext(context, message);
  finish_stack_switch(saved);
  if (back.data != nullptr) static_cast<Thread*>(back.data)->context = back.fctx;
}

// The sanitizer's marks on this frame would stay on the stack for its next fiber.
[[noreturn, gnu::no_sanitize_address]] void end_fiber(Worker& worker, std::byte* stack) {
  worker.free_stacks.push_back(stack);
  start_stack_switch(nullptr, worker.own_stack);
  fibers::jump_fcontext(worker.context, nullptr);
  __builtin_unreachable();
}

void leave(Thread& thread) {
  Block& block = *thread.block;
  thread.activity = Activity::Gone;
  ++block.left;
  block.worker->made_progress = true;
  if (block.in_warp_operations > 0) retry_warp_operations(thread);
  if (block.at_barrier > 0) try_to_complete_barrier(block);
}

struct FiberStart {
  Block* block;
  std::byte* stack;
};

void fiber_main(fibers::transfer_t from) {
  const StackExtent schedulers = finish_stack_switch(nullptr);
  const auto [block, stack] = *static_cast<FiberStart*>(from.data);
  Worker& worker = *block->worker;
  const Execution& execution = worker.execution;
  worker.context = from.fctx;
  worker.own_stack = schedulers;
  do {
    Thread& thread = block->threads[block->started++];
    thread.stack = stack;
    thread.stack_limit = reinterpret_cast<uintptr_t>(stack) + stack_reserve(execution.program);
    running = &thread;
    execution.kernel.entry(execution.arguments.slots.data());
    leave(thread);
  } while (block->started < block->threads.size() && block->ready.empty());
  end_fiber(worker, stack);
}

std::array<uint32_t, 3> to_array(const Dim3& value) {
  return {static_cast<uint32_t>(value.x), static_cast<uint32_t>(value.y), static_cast<uint32_t>(value.z)};
}

void create_threads(Block& block) {
  Execution& execution = block.worker->execution;
  const Launch& launch = execution.launch;
  block.shared = Pages(execution.program.static_shared_bytes + launch.shared_bytes);
  block.threads = std::vector<Thread>(launch.block.count());
  for (uint32_t index = 0; index < block.threads.size(); ++index) {
    Thread& thread = block.threads[index];
    static_cast<host::ThreadState&>(thread) = {
        .tid = to_array(unflatten(index, launch.block)),
        .ntid = to_array(launch.block),
        .nctaid = to_array(launch.grid),
        .lane = index % host::warp_size,
        .dynamic_shared_bytes = static_cast<uint32_t>(launch.shared_bytes),
        .shared = block.shared.data(),
        .arguments = execution.bounds.data(),
        .stop = &execution.stop};
    thread.block = &block;
    thread.index = index;
    if (execution.options.check) thread.order = std::make_unique<ThreadOrder>();
  }
}

}  // namespace

void begin_block(Block& block, uint64_t number) {
  if (block.threads.empty()) create_threads(block);
  block.number = number;
  block.stamp = static_cast<uint32_t>(number);
  block.started = block.left = 0;
  block.order = {};
  block.undefined_bytes.clear();
  const std::array<uint32_t, 3> place = to_array(unflatten(number, block.worker->execution.launch.grid));
  for (Thread& thread : block.threads) {
    thread.ctaid = place;
    thread.activity = Activity::Running;
    thread.exit = 0;
    thread.went_out_of_bounds = false;
    thread.refused_atomics = 0;
    thread.patience = 0;
    thread.watch = {};
    thread.locals.clear();
    if (thread.order != nullptr) *thread.order = {};
  }
}

void run_threads(Block& block) {
  Worker& worker = *block.worker;
  const Execution& execution = worker.execution;
  const size_t bytes = stack_bytes(execution.program);
  block.ready.insert(block.ready.end(), block.spinning.begin(), block.spinning.end());
  block.spinning.clear();
  while (!execution.stop.load(std::memory_order_relaxed)) {
    if (!block.ready.empty()) {
      running = block.ready.front();
      block.ready.pop_front();
      switch_to(running->context, {running->stack, bytes}, nullptr);
    } else if (block.started < block.threads.size()) {
      FiberStart start{&block, take_stack(worker)};
      switch_to(fibers::make_fcontext(start.stack + bytes, bytes, fiber_main), {start.stack, bytes}, &start);
    } else if (block.in_warp_operations == 0 || !release_active_mask(block)) {
      break;
    }
    if (!worker.printed.empty()) flush_printed(worker);
  }
}

Thread& current_thread() { return *running; }

void suspend(Thread& thread) {
  Worker& worker = *thread.block->worker;
  void* saved = nullptr;
  start_stack_switch(&saved, worker.own_stack);
  worker.context = fibers::jump_fcontext(worker.context, &thread).fctx;
  finish_stack_switch(saved);
}

void end_thread(Thread& thread) {
  leave(thread);
  end_fiber(*thread.block->worker, thread.stack);
}

void end_launch(Thread& thread) {
  execution_of(thread).stop = true;
  end_fiber(*thread.block->worker, thread.stack);
}

// A suspended fiber's registers and local arrays are all on its stack.
bool repeats_itself(Thread& thread, uint64_t epoch) {
  SpinWatch& watch = thread.watch;
  if (watch.epoch != epoch) watch = {.epoch = epoch};
  if (watch.repeats) return true;
  const auto* top =
      reinterpret_cast<const uint8_t*>(thread.stack + stack_bytes(execution_of(thread).program));
  const uint64_t hash = llvm::xxh3_64bits(llvm::ArrayRef(static_cast<const uint8_t*>(thread.context), top));
  watch.repeats = watch.turns > 0 && hash == watch.saved_hash;
  if (std::has_single_bit(++watch.turns)) watch.saved_hash = hash;
  return watch.repeats;
}

std::string describe(const Thread& thread) {
  return describe_thread({thread.tid[0], thread.tid[1], thread.tid[2]},
                         {thread.ctaid[0], thread.ctaid[1], thread.ctaid[2]});
}

uint64_t rank_of(const Thread& thread) {
  return (thread.block->number * thread.block->threads.size()) + thread.index;
}

void report(Thread& thread, const Findings::Key& key, llvm::function_ref<Report()> describe) {
  Execution& execution = execution_of(thread);
  if (execution.options.check) return execution.findings.add(key, rank_of(thread), describe);
  if (!execution.stop.exchange(true)) execution.findings.add(key, 0, describe);
  end_launch(thread);
}

}  // namespace kirc::cpu
