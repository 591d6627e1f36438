#include "runtime/cuda/function.h"

#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc::cuda {
namespace {

enum FunctionAttribute : uint8_t {
  MaxThreads = 0,
  StaticSharedBytes = 1,
  LocalBytes = 3,
  Registers = 4,
  MaxDynamicSharedBytes = 8
};

}  // namespace

Function::Function(const Context& context, FunctionHandle handle, const KernelInfo& kernel)
    : context_(context),
      handle_(handle),
      kernel_(kernel),
      resources_{.registers = attribute(Registers),
                 .local_bytes = attribute(LocalBytes),
                 .static_shared_bytes = attribute(StaticSharedBytes),
                 .max_dynamic_shared_bytes =
                     context.attribute(DeviceAttribute::MaxSharedBytes) - attribute(StaticSharedBytes),
                 .max_threads = std::min(attribute(MaxThreads), kernel.max_threads)},
      reserved_shared_bytes_(attribute(MaxDynamicSharedBytes)) {}

int64_t Function::attribute(int which) const {
  int value = 0;
  context_.api.get_function_attribute(&value, which, handle_);
  return value;
}

Result<int64_t> Function::blocks_per_processor(int64_t threads, int64_t shared_bytes) const {
  if (threads < 1 || shared_bytes < 0)
    return Error(ErrorKind::Input, cat("no block has ", threads, " threads and ", shared_bytes, " bytes"));
  if (threads > resources_.max_threads || shared_bytes > resources_.max_dynamic_shared_bytes) return 0;
  KIRC_CHECK(reserve_shared_memory(shared_bytes));
  int blocks = 0;
  KIRC_CHECK(context_.api.check(
      context_.api.blocks_per_processor(&blocks, handle_, static_cast<int>(threads), shared_bytes),
      "measure occupancy"));
  return blocks;
}

Status Function::reserve_shared_memory(int64_t bytes) const {
  if (bytes <= reserved_shared_bytes_) return {};
  const std::scoped_lock lock(reserving_);
  if (bytes <= reserved_shared_bytes_) return {};
  KIRC_CHECK(context_.api.check(
      context_.api.set_function_attribute(handle_, MaxDynamicSharedBytes, static_cast<int>(bytes)),
      "reserve shared memory"));
  reserved_shared_bytes_ = bytes;
  return {};
}

Status Function::make_room(const Launch& launch) const {
  const auto refusal = [&](const auto&... parts) {
    return Error(ErrorKind::Input, cat(quote(kernel_.name), parts...));
  };
  if (launch.block.count() > resources_.max_threads) {
    return refusal(" uses ", resources_.registers, " registers, so a block has at most ",
                   resources_.max_threads, " threads; use a smaller block, or declare @launch_bounds(",
                   launch.block.count(), ')');
  }
  if (launch.shared_bytes > resources_.max_dynamic_shared_bytes) {
    return refusal(" can have ", resources_.max_dynamic_shared_bytes,
                   " bytes of dynamic shared memory on this GPU, not ", launch.shared_bytes);
  }
  KIRC_CHECK(reserve_shared_memory(launch.shared_bytes));
  if (!kernel_.cooperative) return {};
  const int64_t blocks = KIRC_TRY(blocks_per_processor(launch.block.count(), launch.shared_bytes)) *
                         context_.attribute(DeviceAttribute::Processors);
  if (launch.grid.count() <= blocks) return {};
  return refusal(" calls grid_sync, so all its blocks must fit on the GPU at once: at most ", blocks,
                 ", not ", launch.grid.count());
}

Code Function::start(const Launch& launch, const void* const* parameters) const {
  return start_kernel(context_.api, handle_, launch, kernel_.cooperative, parameters);
}

int64_t reserved_stack_bytes(const Driver& api) {
  size_t bytes = 0;
  api.get_limit(&bytes, stack_size_limit);
  return static_cast<int64_t>(bytes);
}

Code start_kernel(const Driver& api, FunctionHandle function, const Launch& launch, bool cooperative,
                  const void* const* parameters) {
  const auto start = [&](auto entry, auto... extra) {
    return entry(function, launch.grid.x, launch.grid.y, launch.grid.z, launch.block.x, launch.block.y,
                 launch.block.z, launch.shared_bytes, launch.stream.handle, const_cast<void**>(parameters),
                 extra...);
  };
  return cooperative ? start(api.launch_cooperative) : start(api.launch, nullptr);
}

}  // namespace kirc::cuda
