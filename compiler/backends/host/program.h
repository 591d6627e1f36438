// Native code for the CPU device, and what that code needs from whoever runs it.
//
// The code is for one thread. It calls a hook wherever a GPU would involve other threads, and before any
// access that it cannot show to be inside an array. It never touches other memory, traps or overflows its
// stack.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/support/failure.h"
#include "compiler/support/source_map.h"

namespace kirc::host {

constexpr int warp_size = 32;

using SiteId = uint32_t;  // 0 is no site
using ArrayId = uint32_t;
constexpr ArrayId unknown_array = ~ArrayId{0};

// The code accesses these bytes without asking. A size of 0 sends every access to the hook.
struct Bounds {
  uintptr_t begin = 0;
  uint64_t size = 0;
};

// For the checker: the shuffle that a value was made from, if that read a lane which took no part. The code
// keeps one beside each value that may be so, as a word. 0 is a value that is defined.
using Undefined = uint64_t;

struct ThreadState {
  std::array<uint32_t, 3> tid;
  std::array<uint32_t, 3> ctaid;
  std::array<uint32_t, 3> ntid;
  std::array<uint32_t, 3> nctaid;
  uint32_t lane;
  uint32_t dynamic_shared_bytes;
  std::byte* shared;
  const Bounds* arguments;        // by the slot of each data pointer
  const std::atomic<bool>* stop;  // polled in every loop
  uintptr_t stack_limit;
  Undefined undefined;  // of what goes into a shuffle or a call, and then of what comes out
};

enum class Operation : uint8_t {
  None,
  Load,
  Store,
  AtomicLoad,
  AtomicStore,
  AtomicUpdate,
  Barrier,
  GridSync,
  FenceBlock,
  FenceDevice,
  SyncWarp,
  ActiveMask,
  ShuffleIndex,
  ShuffleUp,
  ShuffleDown,
  ShuffleXor,
  Ballot,
  VoteAll,
  VoteAny,
  VoteSame,
  MatchAny,
  MatchAll,
  LoadMatrix,
  LoadMatrixTransposed,
  MmaK8,
  MmaF16,
  MmaBf16,
  Add,
  Subtract,
  Multiply,  // which overflowed
  Return,
  LastLine,
  Stop,
  StackOverflow,
  Unreachable,
};

// What a thread does with the value that an atomic gives it.
enum class Reading : uint8_t { Ignored, Used, OnlyCompared };

// A place in the code that calls a hook.
struct Site {
  Operation operation = Operation::None;
  ArrayId array = unknown_array;       // of an access, when the code shows it
  uint32_t alignment = 1;              // of an access
  Reading reading = Reading::Ignored;  // of an atomic
  uint32_t bits = 0;                   // of an overflow
  std::vector<SiteId> later_returns;   // of a barrier or warp operation: those that a thread reaches only
                                       // through it or round it
  std::string file;
  int line = 0;
  int column = 0;

  Position position() const { return {file, line, column}; }
};

enum class ArrayKind : uint8_t { Argument, Shared, DynamicShared, Local, Constant };

struct Array {
  ArrayKind kind;
  std::string name;  // empty for memory that the source does not declare; an argument's comes with the launch
  int64_t element_size = 1;
  std::vector<int64_t> extents;
  uint64_t size = 0;
  uintptr_t place = 0;     // an argument's slot, the offset in shared memory, or a constant's address
  uint32_t grain = 16;     // every access to it is a whole number of aligned pieces of this size
  bool is_written = true;  // false for a constant; an argument's comes with the launch
};

struct Kernel {
  void (*entry)(const uint64_t* slots) = nullptr;
  SiteId site = 0;
  std::vector<ArrayId> arguments;
  std::optional<Diagnostic> unsupported;  // why the CPU cannot run it
};

// What one lane brings to a warp operation, and takes away from it.
using WarpWords = std::array<uint32_t, 10>;

struct Hooks {
  ThreadState* (*current_thread)();
  // Returns the address to use: the same, or scratch memory when the checker goes on after a bad access.
  void* (*access)(ThreadState*, SiteId, void* address, uint64_t size);
  // After an atomic or volatile access. The address is null when the thread ignores what it read.
  void (*after_atomic)(ThreadState*, void* address, uint32_t changed_memory);
  void (*enter_local)(ThreadState*, ArrayId, void* address);
  void (*leave_locals)(ThreadState*, uint32_t count);
  void (*reset_local)(ThreadState*, void* address);
  // Returns the number of threads that took part, times 65536, plus those whose predicate held.
  uint32_t (*barrier)(ThreadState*, SiteId, uint32_t predicate);
  void (*fence)(ThreadState*, SiteId);
  void (*warp)(ThreadState*, SiteId, uint32_t mask, WarpWords*);
  // The value has an effect here.
  void (*use_undefined)(ThreadState*, SiteId, Undefined);
  // After a store or load that may be to shared or local memory, which keep what is undefined.
  void (*store_undefined)(ThreadState*, SiteId, void* address, uint64_t size, Undefined);
  Undefined (*load_undefined)(ThreadState*, void* address, uint64_t size);
  void (*print)(ThreadState*, SiteId, const void* format, const void* arguments);
  void (*overflow)(SiteId, int64_t left, int64_t right);
  // Returns only where ir::fail does.
  void (*fail)(ThreadState*, SiteId, uint32_t failure_kind, const char* text, int64_t value, int64_t limit);
  // For the checker: where the thread leaves the kernel. The first call counts.
  void (*leave_kernel)(ThreadState*, SiteId);
  // Never returns.
  void (*abandon)(ThreadState*, SiteId);
};

struct Program {
  std::vector<KernelInfo> kernel_infos;
  std::vector<Kernel> kernels;  // in the same order
  std::vector<Diagnostic> diagnostics;
  SourceMap sources;
  std::vector<Site> sites{1};
  std::vector<Array> arrays;
  uint64_t static_shared_bytes = 0;  // the dynamic window follows them
  uint64_t frame_bytes = 0;          // at least one frame of every function together
  bool has_calls = false;
  bool uses_libdevice = false;
  std::string object;          // the machine code, until it is loaded
  std::shared_ptr<void> code;  // owns it from then on
};

// Fills in the kernels' entries and the constants' addresses.
Status load(Program& program, const Hooks& hooks);

// Code runs only on a processor for which this is the same as where it was compiled.
const std::string& processor_identity();

}  // namespace kirc::host
