// One loaded entry point: a kernel's generic code, or a variant.
#pragma once

#include "runtime/cuda/context.h"

namespace kirc::cuda {

// Its attributes are read at the start, so that a launch need not ask for them. The context must be current.
class Function {
 public:
  // `kernel` must outlive it.
  Function(const Context& context, FunctionHandle handle, const KernelInfo& kernel);

  FunctionHandle handle() const { return handle_; }
  const KernelResources& resources() const { return resources_; }
  Result<int64_t> blocks_per_processor(int64_t threads, int64_t shared_bytes) const;
  // Reserves the launch's shared memory, or says why the GPU cannot hold it.
  Status make_room(const Launch& launch) const;
  Code start(const Launch& launch, const void* const* parameters) const;

 private:
  int64_t attribute(int which) const;
  Status reserve_shared_memory(int64_t bytes) const;

  const Context& context_;
  FunctionHandle handle_;
  const KernelInfo& kernel_;
  KernelResources resources_;
  mutable std::atomic<int64_t> reserved_shared_bytes_;
  mutable std::mutex reserving_;
};

constexpr int stack_size_limit = 0;  // CU_LIMIT_STACK_SIZE

// The local memory that the current context holds for each thread.
int64_t reserved_stack_bytes(const Driver& api);

// Launches in the current context.
Code start_kernel(const Driver& api, FunctionHandle function, const Launch& launch, bool cooperative,
                  const void* const* parameters);

}  // namespace kirc::cuda
