#include "kirc/interop.h"

#include <llvm/ADT/SmallVector.h>

#include "compiler/support/try.h"
#include "runtime/cuda/cuda_module.h"

namespace kirc {

void* current_cuda_context() {
  cuda::ContextHandle handle = nullptr;
  if (const Result<const cuda::Driver*> api = cuda::ready_driver()) (*api)->get_context(&handle);
  return handle;
}

Status launch_cuda_function(void* function, const Launch& launch, bool cooperative,
                            std::span<const uint64_t> slots) {
  const cuda::Driver& api = *KIRC_TRY(cuda::ready_driver());
  llvm::SmallVector<const void*, 64> parameters;
  for (const uint64_t& slot : slots) parameters.push_back(&slot);
  return api.check(cuda::start_kernel(api, static_cast<cuda::FunctionHandle>(function), launch, cooperative,
                                      parameters.data()),
                   "launch the kernel");
}

Status order_cuda_streams(StreamRef first, StreamRef then) {
  const cuda::Driver& api = *KIRC_TRY(cuda::ready_driver());
  constexpr std::string_view action = "make one stream wait for another";
  constexpr unsigned without_timing = 2;  // CU_EVENT_DISABLE_TIMING
  cuda::EventHandle event = nullptr;
  KIRC_CHECK(api.check(api.create_event(&event, without_timing), action));
  cuda::Code code = api.record_event(event, first.handle);
  if (code == cuda::Success) code = api.wait_for_event(then.handle, event, 0);
  api.destroy_event(event);
  return api.check(code, action);
}

bool is_non_blocking(StreamRef stream) {
  constexpr unsigned non_blocking = 1;  // CU_STREAM_NON_BLOCKING
  unsigned flags = non_blocking;
  if (const Result<const cuda::Driver*> api = cuda::ready_driver())
    (*api)->get_stream_flags(stream.handle, &flags);
  return (flags & non_blocking) != 0;
}

bool is_capturing(StreamRef stream) {
  int status = 0;
  if (const Result<const cuda::Driver*> api = cuda::ready_driver())
    (*api)->is_capturing(stream.handle, &status);
  return status != 0;
}

}  // namespace kirc
