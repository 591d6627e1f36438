// Blocks over the cores.
#include <pthread.h>

#include <condition_variable>
#include <list>
#include <thread>

#include "compiler/support/text.h"
#include "runtime/cores.h"
#include "runtime/cpu/execution.h"

namespace kirc::cpu {
namespace {

// A little more than an H100 holds.
constexpr int64_t max_resident_threads = 300'000;
// Until its first worker has been busy for this long the checker uses no other, so that the report on a short
// launch is the same every time.
constexpr std::chrono::milliseconds time_checked_in_order(30);

std::chrono::nanoseconds busy_time(std::jthread& thread) {
  clockid_t clock{};
  timespec used{};
  if (::pthread_getcpuclockid(thread.native_handle(), &clock) == 0) ::clock_gettime(clock, &used);
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

class Scheduler {
 public:
  explicit Scheduler(Execution& execution) : execution_(execution), blocks_(execution.launch.grid.count()) {}

  Status run() {
    const Launch& launch = execution_.launch;
    const int cores = execution_.options.threads > 0 ? execution_.options.threads : available_cores();
    bool cancelled = false;
    {
      std::vector<std::jthread> workers;
      std::unique_lock lock(mutex_);
      do {
        const bool in_order =
            execution_.options.check && (workers.empty() || busy_time(workers[0]) < time_checked_in_order);
        try {
          for (; std::ssize(workers) < std::min<int64_t>(in_order ? 1 : cores, launch.grid.count());
               ++working_) {
            workers.emplace_back([this] { work(); });
          }
        } catch (const std::system_error& failure) {
          if (workers.empty())
            return Error(ErrorKind::Environment, cat("cannot start a thread: ", failure.what()));
        }
        if (launch.cancel != nullptr && *launch.cancel) execution_.stop = cancelled = true;
      } while (!all_done_.wait_for(lock, std::chrono::milliseconds(5), [&] { return working_ == 0; }));
    }
    if (cancelled) return Error(ErrorKind::Device, "the kernel was cancelled");
    if (execution_.ran_out_of_memory)
      return Error(ErrorKind::Environment, "the CPU device ran out of memory")
          .note("try smaller blocks or local arrays; under --check, also smaller arguments");
    return execution_.findings.status();
  }

 private:
  // One worker's part in the search for a deadlock.
  struct Idleness {
    bool has_news = false;  // it has made progress that the others have not been told of
    uint64_t stuck_in_epoch = 0;
  };

  void work() {
    try {
      Worker worker{execution_};
      schedule(worker);
    } catch (const std::bad_alloc&) {
      execution_.stop = execution_.ran_out_of_memory = true;
    } catch (const std::exception& failure) {
      execution_.stop = true;
      execution_.findings.add({Fault::Other, execution_.kernel.site}, 0,
                              [&] { return Report{cat("the print callback failed: ", failure.what())}; });
    }
    const std::scoped_lock lock(mutex_);
    ++epoch_;
    stuck_ = 0;
    if (--working_ == 0) all_done_.notify_one();
  }

  void schedule(Worker& worker) {
    std::list<Block> resident;
    std::list<Block> spare;
    Idleness idle;
    bool wants_block = true;
    size_t rounds = 0;  // since a block last came or went
    while (!execution_.stop.load(std::memory_order_relaxed)) {
      const bool took_block = wants_block && take_block(worker, resident, spare);
      if (resident.empty()) return;
      rounds = took_block ? 0 : rounds + 1;
      // A block that is new to a waiting worker runs alone, or filling the device would take quadratic time.
      for (auto block = took_block ? std::prev(resident.end()) : resident.begin(); block != resident.end();) {
        const auto next = std::next(block);
        if (advance(*block)) {
          spare.splice(spare.end(), resident, block);
          if (!resident.empty()) --extra_blocks_;
          rounds = 0;
        }
        block = next;
      }
      const bool progressed = std::exchange(worker.made_progress, false);
      idle.has_news |= progressed;
      // Threads may also write as they wait, so busy blocks get company too, but ever more slowly.
      wants_block =
          resident.empty() || !progressed || resident.back().awaited_grid_sync || rounds > resident.size();
      if (resident.empty() || progressed || took_block) continue;
      if (is_deadlocked(resident, idle)) return report_deadlock(resident.front());
      std::this_thread::yield();
    }
  }

  bool take_block(Worker& worker, std::list<Block>& resident, std::list<Block>& spare) {
    if (next_block_ >= blocks_ ||
        (!resident.empty() && extra_blocks_ * execution_.launch.block.count() >= max_resident_threads))
      return false;
    const uint64_t number = next_block_++;
    if (number >= blocks_) return false;
    if (!resident.empty()) ++extra_blocks_;
    if (spare.empty()) spare.emplace_back().worker = &worker;
    resident.splice(resident.end(), spare, spare.begin());
    begin_block(resident.back(), number);
    return true;
  }

  // True when the block has finished.
  bool advance(Block& block) {
    if (block.awaited_grid_sync) {
      if (grid_syncs_ == *block.awaited_grid_sync) return false;
      block.awaited_grid_sync.reset();
      release_barrier(block);
      block.order.tick = block.order.barrier_tick = block.order.grid_tick = grid_tick_;
      block.worker->made_progress = true;
    }
    run_threads(block);
    if (block.left == block.threads.size()) return true;
    if (!block.spinning.empty() || execution_.stop) return false;
    if (block.at_barrier + block.left == block.threads.size()) {
      arrive_at_grid_sync(block);
    } else {
      report_stuck_block(block);
      execution_.stop = true;
    }
    return false;
  }

  void arrive_at_grid_sync(Block& block) {
    const std::scoped_lock lock(mutex_);
    block.awaited_grid_sync = grid_syncs_;
    block.worker->made_progress = true;
    latest_tick_ = std::max(latest_tick_, block.order.tick);
    if (++arrived_ < blocks_) return;
    arrived_ = 0;
    ++epoch_;
    stuck_ = 0;
    grid_tick_ = ++latest_tick_;
    ++grid_syncs_;
  }

  // The launch is deadlocked when, with no change anywhere in between, every worker has found all its threads
  // waiting or going round in a circle. Only the checker sees every change, so only it judges a spinning
  // thread.
  bool is_deadlocked(std::list<Block>& resident, Idleness& idle) {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(idle.has_news, false)) {
      ++epoch_;
      stuck_ = 0;
    }
    bool is_stuck = true;
    for (Block& block : resident) {
      is_stuck &= !block.awaited_grid_sync || *block.awaited_grid_sync == grid_syncs_;
      for (Thread* thread : block.spinning)
        is_stuck &= execution_.options.check && repeats_itself(*thread, epoch_);
    }
    if (is_stuck && std::exchange(idle.stuck_in_epoch, epoch_) != epoch_) ++stuck_;
    return is_stuck && stuck_ == working_;
  }

  void report_deadlock(Block& block) {
    if (execution_.stop.exchange(true)) return;
    const Thread& thread = block.spinning.empty()
                               ? *std::ranges::find(block.threads, Activity::AtBarrier, &Thread::activity)
                               : *block.spinning[0];
    execution_.findings.add({Fault::Deadlock, thread.site}, 0, [&] {
      const std::string why = block.spinning.empty()
                                  ? " waits in grid_sync for a block that will never call it"
                                  : " spins here, and no thread is left that could change what it reads";
      return Report{cat("deadlock: ", describe(thread), why), 0,
                    next_block_ < blocks_
                        ? "the grid has more blocks than a GPU holds at once, and the rest cannot start"
                        : ""};
    });
  }

  Execution& execution_;
  const uint64_t blocks_;
  std::atomic<uint64_t> next_block_ = 0;
  std::atomic<int64_t> extra_blocks_ = 0;  // resident, beyond one for each worker
  std::atomic<uint64_t> grid_syncs_ = 0;   // completed
  std::atomic<Tick> grid_tick_ = 0;

  std::mutex mutex_;  // for the rest
  std::condition_variable all_done_;
  int working_ = 0;
  int stuck_ = 0;       // workers, in this epoch
  uint64_t epoch_ = 1;  // changes whenever something may have happened
  uint64_t arrived_ = 0;
  Tick latest_tick_ = 0;
};

}  // namespace

Status run_blocks(Execution& execution) { return Scheduler(execution).run(); }

}  // namespace kirc::cpu
