#include "runtime/cuda/cuda_module.h"

#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "runtime/cuda/failure_watch.h"
#include "runtime/cuda/load_image.h"
#include "runtime/launch.h"

namespace kirc::cuda {
namespace {

enum FunctionAttribute : uint8_t {
  MaxThreads = 0,
  StaticSharedBytes = 1,
  LocalBytes = 3,
  Registers = 4,
  MaxDynamicSharedBytes = 8
};

struct LoadedCode {
  LoadedCode(std::shared_ptr<Context> owner, ModuleHandle module)
      : context(std::move(owner)), handle(module) {}
  LoadedCode(const LoadedCode&) = delete;
  ~LoadedCode() {
    const Context::Current current(*context);
    watch.reset();
    context->api.unload_module(handle);
  }

  std::shared_ptr<Context> context;
  ModuleHandle handle;
  std::unique_ptr<FailureWatch> watch;
};

// All that the driver must be asked is asked here, so that a launch is one call, and safe in a graph capture.
class CudaKernel final : public Kernel {
 public:
  CudaKernel(std::shared_ptr<const LoadedCode> code, KernelInfo info, FunctionHandle function, bool is_c)
      : code_(std::move(code)),
        context_(*code_->context),
        info_(std::move(info)),
        function_(function),
        is_c_(is_c),
        resources_{.registers = attribute(Registers),
                   .local_bytes = attribute(LocalBytes),
                   .static_shared_bytes = attribute(StaticSharedBytes),
                   .max_dynamic_shared_bytes =
                       context_.attribute(DeviceAttribute::MaxSharedBytes) - attribute(StaticSharedBytes),
                   .max_threads = std::min(attribute(MaxThreads), info_.max_threads)},
        reserved_shared_bytes_(attribute(MaxDynamicSharedBytes)) {}

  const KernelInfo& info() const override { return info_; }
  KernelResources resources() const override { return resources_; }
  void* handle() const override { return function_; }

  Result<int64_t> blocks_per_processor(int64_t threads, int64_t shared_bytes) const override {
    if (threads < 1 || shared_bytes < 0)
      return Error(ErrorKind::Input, cat("no block has ", threads, " threads and ", shared_bytes, " bytes"));
    if (threads > resources_.max_threads || shared_bytes > resources_.max_dynamic_shared_bytes) return 0;
    const Context::Current current(context_);
    KIRC_CHECK(reserve_shared_memory(shared_bytes));
    int blocks = 0;
    KIRC_CHECK(context_.api.check(
        context_.api.blocks_per_processor(&blocks, function_, static_cast<int>(threads), shared_bytes),
        "measure occupancy"));
    return blocks;
  }

  Status launch(const Launch& launch, std::span<const ArgumentView> arguments) const override {
    const Context::Current current(context_);
    KIRC_CHECK(check_shape(info_, launch));
    const auto locate = [this](const void* address) { return context_.locate(address); };
    const Destination destination{context_.ordinal(), locate};
    PackedArguments packed;
    llvm::SmallVector<const void*, 64> parameters;
    if (is_c_) {
      KIRC_CHECK(point_at_arguments(info_, arguments, destination, parameters));
    } else {
      KIRC_CHECK(pack_arguments(info_, arguments, destination, packed));
      for (const uint64_t& slot : packed.slots) parameters.push_back(&slot);
    }
    KIRC_CHECK(check_resources(launch));
    if (code_->watch != nullptr && code_->watch->has_failed()) KIRC_CHECK(earlier_failure());
    const Code code = start_kernel(context_.api, function_, launch, info_.cooperative, parameters.data());
    if (code == Success) return {};
    return explain_fault(context_.api.check(code, "launch " + quote(info_.name)).error(), code);
  }

 private:
  int64_t attribute(FunctionAttribute which) const {
    int value = 0;
    context_.api.get_function_attribute(&value, which, function_);
    return value;
  }

  Status earlier_failure() const {
    const std::scoped_lock lock(code_->watch->mutex);
    const Status failure = code_->watch->take();
    if (failure) return {};
    return Error(failure.error())
        .note(cat("that was in an earlier launch; ", quote(info_.name), " was not launched"));
  }

  Status reserve_shared_memory(int64_t bytes) const {
    if (bytes <= reserved_shared_bytes_) return {};
    const std::scoped_lock lock(reserving_);
    if (bytes <= reserved_shared_bytes_) return {};
    KIRC_CHECK(context_.api.check(
        context_.api.set_function_attribute(function_, MaxDynamicSharedBytes, static_cast<int>(bytes)),
        "reserve shared memory"));
    reserved_shared_bytes_ = bytes;
    return {};
  }

  Status check_resources(const Launch& launch) const {
    const auto refusal = [&](const auto&... parts) {
      return Error(ErrorKind::Input, cat(quote(info_.name), parts...));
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
    if (!info_.cooperative) return {};
    const int64_t blocks = KIRC_TRY(blocks_per_processor(launch.block.count(), launch.shared_bytes)) *
                           context_.attribute(DeviceAttribute::Processors);
    if (launch.grid.count() <= blocks) return {};
    return refusal(" calls grid_sync, so all its blocks must fit on the GPU at once: at most ", blocks,
                   ", not ", launch.grid.count());
  }

  std::shared_ptr<const LoadedCode> code_;
  const Context& context_;
  KernelInfo info_;
  FunctionHandle function_;
  bool is_c_;
  KernelResources resources_;
  mutable std::atomic<int64_t> reserved_shared_bytes_;
  mutable std::mutex reserving_;
};

struct CudaModule final : Module {
  const std::vector<KernelInfo>& kernels() const override { return infos; }
  const std::vector<Diagnostic>& diagnostics() const override { return messages; }
  std::shared_ptr<const Kernel> kernel_at(size_t index) const override { return loaded[index]; }

  Status launch_and_wait(const Kernel& kernel, const Launch& launch,
                         std::span<const ArgumentView> arguments) const override {
    const Driver& api = code->context->api;
    const Context::Current current(*code->context);
    std::unique_lock<std::recursive_mutex> one_at_a_time;  // a failure must reach the launch that caused it
    if (code->watch != nullptr) one_at_a_time = std::unique_lock(code->watch->mutex);
    KIRC_CHECK(kernel.launch(launch, arguments));
    const Code outcome = api.synchronize(launch.stream.handle);
    if (code->watch != nullptr) KIRC_CHECK(code->watch->take());
    if (outcome == Success) return {};
    return explain_fault(
        {ErrorKind::Device, cat(quote(kernel.info().name), " failed on the GPU: ", api.describe(outcome))},
        outcome);
  }

  std::shared_ptr<LoadedCode> code;
  std::vector<KernelInfo> infos;
  std::vector<Diagnostic> messages;
  std::vector<std::shared_ptr<const Kernel>> loaded;
};

std::vector<int64_t> parameter_sizes(const Driver& api, FunctionHandle function) {
  std::vector<int64_t> sizes;
  for (size_t offset = 0, size = 0; api.get_parameter(function, sizes.size(), &offset, &size) == Success;)
    sizes.push_back(static_cast<int64_t>(size));
  return sizes;
}

// Only their names. Their parameters can be asked for once they are loaded.
Result<std::vector<KernelInfo>> list_c_kernels(const Driver& api, ModuleHandle module) {
  if (api.list_functions == nullptr || api.get_parameter == nullptr) {
    return Error(ErrorKind::Environment,
                 "a driver older than CUDA 12.4 cannot describe the code's kernels; give their signatures")
        .note("declare each pointer as a u64");
  }
  constexpr std::string_view action = "list the kernels";
  unsigned count = 0;
  KIRC_CHECK(api.check(api.count_functions(&count, module), action));
  std::vector<FunctionHandle> functions(count);
  if (count > 0) KIRC_CHECK(api.check(api.list_functions(functions.data(), count, module), action));
  std::vector<KernelInfo> kernels;
  for (FunctionHandle function : functions) {
    const char* name = nullptr;
    KIRC_CHECK(api.check(api.get_function_name(&name, function), action));
    kernels.push_back({name});
  }
  std::ranges::sort(kernels, {}, &KernelInfo::name);
  return kernels;
}

Status settle_signature(const Driver& api, FunctionHandle function, Signatures signatures,
                        KernelInfo& kernel) {
  if (signatures == Signatures::Trusted || api.get_parameter == nullptr) return {};
  const std::vector<int64_t> sizes = parameter_sizes(api, function);
  if (signatures == Signatures::Unknown) {
    for (const int64_t size : sizes)
      kernel.parameters.push_back({cat("argument ", kernel.parameters.size() + 1), opaque_type(size)});
  } else if (const std::vector<int64_t> declared = slot_sizes(kernel); declared != sizes) {
    return Error(ErrorKind::Input, cat("the signature of ", quote(kernel.name), " does not fit its code"))
        .note(cat("it makes parameters of (", join(declared, ", "), ") bytes, and the code takes (",
                  join(sizes, ", "), ')'));
  }
  return {};
}

// The driver cannot size a recursive kernel's stack, and its default of 1 KiB holds few frames.
Status reserve_stack_for_recursion(const Driver& api) {
  constexpr int stack_size_limit = 0;  // CU_LIMIT_STACK_SIZE
  constexpr size_t wanted = 8 << 10;
  if (size_t stack = 0; api.get_limit(&stack, stack_size_limit) != Success || stack >= wanted) return {};
  return api.check(api.set_limit(stack_size_limit, wanted), "reserve stack memory for recursion");
}

}  // namespace

Code start_kernel(const Driver& api, FunctionHandle function, const Launch& launch, bool cooperative,
                  const void* const* parameters) {
  const auto start = [&](auto entry, auto... extra) {
    return entry(function, launch.grid.x, launch.grid.y, launch.grid.z, launch.block.x, launch.block.y,
                 launch.block.z, launch.shared_bytes, launch.stream.handle, const_cast<void**>(parameters),
                 extra...);
  };
  return cooperative ? start(api.launch_cooperative) : start(api.launch, nullptr);
}

Result<std::unique_ptr<Module>> load_module(const std::shared_ptr<Context>& context, ModuleParts parts,
                                            const CompileOptions& options) {
  const Context::Current current(*context);
  const Driver& api = context->api;
  auto module = std::make_unique<CudaModule>();
  ModuleHandle handle = KIRC_TRY(load_image(*context, parts.code, options));
  module->code = std::make_shared<LoadedCode>(context, handle);
  module->code->watch = KIRC_TRY(FailureWatch::attach(*context, handle, parts.sources));
  module->messages = std::move(parts.diagnostics);
  const bool is_c = parts.signatures == Signatures::Unknown;
  module->infos = is_c ? KIRC_TRY(list_c_kernels(api, handle)) : std::move(parts.kernels);
  for (KernelInfo& kernel : module->infos) {
    FunctionHandle function = nullptr;
    KIRC_CHECK(
        api.check(api.get_function(&function, handle, kernel.name.c_str()), "load " + quote(kernel.name)));
    KIRC_CHECK(settle_signature(api, function, parts.signatures, kernel));
    if (kernel.recursive) KIRC_CHECK(reserve_stack_for_recursion(api));
    module->loaded.push_back(std::make_shared<CudaKernel>(module->code, kernel, function, is_c));
  }
  return std::unique_ptr<Module>(std::move(module));
}

}  // namespace kirc::cuda
