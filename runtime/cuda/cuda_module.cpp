// Loading code on a GPU, and launching it.
#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/StringRef.h>

#include <bit>
#include <mutex>

#include "compiler/support/failure.h"
#include "compiler/support/source_map.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "compiler/toolkit/assembler.h"
#include "runtime/cuda/context.h"
#include "runtime/launch.h"

namespace kirc::cuda {
namespace {

enum JitOption : uint8_t { ErrorLog = 5, ErrorLogSize = 6, LineInfo = 13 };
enum LinkInput : uint8_t { Cubin = 0, Ptx = 1 };
enum FunctionAttribute : uint8_t {
  MaxThreads = 0,
  StaticSharedBytes = 1,
  Registers = 4,
  MaxDynamicSharedBytes = 8
};
constexpr unsigned mapped_to_device = 2;  // CU_MEMHOSTALLOC_DEVICEMAP
constexpr int stack_size_limit = 0;       // CU_LIMIT_STACK_SIZE

// The options of a load or link, which collect the driver's log.
class JitOptions {
 public:
  explicit JitOptions(bool lineinfo)
      : values_{log_.data(), std::bit_cast<void*>(log_.size() - 1),
                std::bit_cast<void*>(uintptr_t{lineinfo ? 1U : 0U})} {}
  JitOptions(const JitOptions&) = delete;

  static constexpr unsigned count = 3;
  int* keys() { return keys_.data(); }
  void** values() { return values_.data(); }

  Status check(const Driver& api, Code code, std::string_view action, std::string_view ptx) const {
    if (code == Success) return {};
    const std::string log = llvm::StringRef(log_.data()).trim().str();
    Error error(ErrorKind::Device,
                cat("cannot ", action, ": ", api.describe(code), log.empty() ? "" : "\n", log));
    if (code != PtxTooNew) return error;
    return std::move(error).note(cat("it is PTX ", ptx_version_text(ptx_version_of(ptx)),
                                     ", and the driver takes up to ",
                                     ptx_version_text(ptx_version_for_cuda(loaded_driver().version)),
                                     "; --backend nvptx writes the lowest version that works"));
  }

 private:
  std::array<char, 16384> log_{};
  std::array<int, count> keys_{ErrorLog, ErrorLogSize, LineInfo};
  std::array<void*, count> values_;
};

Result<std::string> link(const Driver& api, const std::string& ptx, const CompileOptions& options) {
  JitOptions jit(options.lineinfo);
  LinkHandle state = nullptr;
  KIRC_CHECK(
      api.check(api.create_link(JitOptions::count, jit.keys(), jit.values(), &state), "start linking"));
  const llvm::scope_exit destroy([&] { api.destroy_link(state); });
  const auto add = [&](const std::string& name, const std::string& code) {
    const bool is_ptx = !is_cubin(code);  // which must end in NUL
    return jit.check(api,
                     api.add_to_link(state, is_ptx ? Ptx : Cubin, code.c_str(),
                                     code.size() + (is_ptx ? 1 : 0), name.c_str(), 0, nullptr, nullptr),
                     "link " + quote(name), code);
  };
  KIRC_CHECK(add("the kernel", ptx));
  for (const Source& linked : options.link) KIRC_CHECK(add(linked.name, linked.text));
  void* cubin = nullptr;
  size_t size = 0;
  KIRC_CHECK(jit.check(api, api.complete_link(state, &cubin, &size), "link the kernel", ptx));
  return std::string(static_cast<const char*>(cubin), size);
}

class CudaModule final : public Module {
 public:
  CudaModule(std::shared_ptr<const Context> context, ModuleHandle handle, Compiled compiled)
      : context_(std::move(context)), api_(context_->api), handle_(handle), compiled_(std::move(compiled)) {}
  CudaModule(const CudaModule&) = delete;

  ~CudaModule() override {
    const Context::Current current(*context_);
    api_.unload_module(handle_);
    if (failure_ != nullptr) api_.free_host(failure_);
  }

  // Gives a module that can fail somewhere to say so. Host memory stays readable after a trap.
  Status watch_failures(std::span<const Source> sources) {
    Address pointer = 0;
    if (api_.get_global(&pointer, nullptr, handle_, failure_record_symbol) != Success) return {};
    for (const Source& source : sources) KIRC_CHECK(sources_.add(source));
    void* memory = nullptr;
    KIRC_CHECK(api_.check(api_.allocate_host(&memory, sizeof(FailureRecord), mapped_to_device),
                          "allocate host memory"));
    failure_ = new (memory) FailureRecord{};
    KIRC_CHECK(
        api_.check(api_.get_global(&claim_, nullptr, handle_, failure_claim_symbol), "set the module up"));
    return api_.check(api_.copy_to_device(pointer, static_cast<const void*>(&memory), sizeof memory),
                      "set the module up");
  }

  const std::vector<KernelInfo>& kernels() const override { return compiled_.kernels; }
  const std::vector<Diagnostic>& diagnostics() const override { return compiled_.diagnostics; }

  Status run(std::string_view name, const Launch& launch, std::span<const Argument> arguments) override {
    const KernelInfo& kernel = *KIRC_TRY(find_kernel(kernels(), name));
    PackedArguments packed = KIRC_TRY(prepare_launch(kernel, launch, arguments));
    std::vector<void*> parameters;
    parameters.reserve(packed.slots.size());
    for (uint64_t& slot : packed.slots) parameters.push_back(&slot);

    const std::scoped_lock one_at_a_time(mutex_);  // a failure must reach the launch that caused it
    const Context::Current current(*context_);
    FunctionHandle function = nullptr;
    KIRC_CHECK(
        api_.check(api_.get_function(&function, handle_, kernel.name.c_str()), "load " + quote(kernel.name)));
    KIRC_CHECK(reserve_resources(kernel, function, launch));
    const auto start = [&](auto entry, auto... extra) {
      return entry(function, launch.grid.x, launch.grid.y, launch.grid.z, launch.block.x, launch.block.y,
                   launch.block.z, launch.shared_bytes, nullptr, parameters.data(), extra...);
    };
    KIRC_CHECK(api_.check(kernel.cooperative ? start(api_.launch_cooperative) : start(api_.launch, nullptr),
                          "launch " + quote(kernel.name)));
    const Code outcome = api_.synchronize(nullptr);
    if (failure_ != nullptr && failure_->kind != 0) return take_failure();
    if (outcome == Success) return {};
    return Error(ErrorKind::Device, cat(quote(kernel.name), " failed on the GPU: ", api_.describe(outcome)))
        .note("to find the line, run it with --bounds-check, or on the CPU with --check");
  }

 private:
  int attribute(FunctionHandle function, FunctionAttribute which) const {
    int value = 0;
    api_.get_function_attribute(&value, which, function);
    return value;
  }

  Status reserve_resources(const KernelInfo& kernel, FunctionHandle function, const Launch& launch) {
    const auto refusal = [&](const auto&... parts) {
      return Error(ErrorKind::Input, cat(quote(kernel.name), parts...));
    };
    if (const int most = attribute(function, MaxThreads); launch.block.count() > most) {
      return refusal(" uses ", attribute(function, Registers), " registers, so a block has at most ", most,
                     " threads; use a smaller block, or declare @launch_bounds(", launch.block.count(), ')');
    }
    const int available =
        context_->attribute(DeviceAttribute::MaxSharedBytes) - attribute(function, StaticSharedBytes);
    if (launch.shared_bytes > available) {
      return refusal(" can have ", available, " bytes of dynamic shared memory on this GPU, not ",
                     launch.shared_bytes);
    }
    if (launch.shared_bytes > attribute(function, MaxDynamicSharedBytes)) {
      KIRC_CHECK(api_.check(
          api_.set_function_attribute(function, MaxDynamicSharedBytes, static_cast<int>(launch.shared_bytes)),
          "reserve shared memory"));
    }
    if (size_t stack = 0; kernel.recursive && api_.get_limit(&stack, stack_size_limit) == Success &&
                          stack < recursion_stack_bytes) {
      KIRC_CHECK(api_.check(api_.set_limit(stack_size_limit, recursion_stack_bytes),
                            "reserve stack memory for recursion"));
    }
    if (!kernel.cooperative) return {};
    int blocks = 0;
    KIRC_CHECK(api_.check(api_.blocks_per_processor(&blocks, function, static_cast<int>(launch.block.count()),
                                                    launch.shared_bytes),
                          "measure occupancy"));
    blocks *= context_->attribute(DeviceAttribute::Processors);
    if (launch.grid.count() <= blocks) return {};
    return refusal(" calls grid_sync, so all its blocks must fit on the GPU at once: at most ", blocks,
                   ", not ", launch.grid.count());
  }

  Error take_failure() {
    const FailureRecord record = std::exchange(*failure_, {});
    api_.fill(claim_, 0, sizeof(uint32_t));
    const std::string_view file = record.text.data();
    const auto to_dim3 = [](const std::array<uint32_t, 3>& index) {
      return Dim3{index[0], index[1], index[2]};
    };
    const std::string what = describe_failure(static_cast<FailureKind>(record.kind),
                                              &record.text[file.size() + 1], record.value, record.limit);
    const Position position{file, static_cast<int>(record.line), static_cast<int>(record.column)};
    return {ErrorKind::Device,
            {sources_.diagnostic(
                Severity::Error, position,
                cat(what, ", in ", describe_thread(to_dim3(record.thread), to_dim3(record.block))))}};
  }

  // The driver cannot size a recursive kernel's stack, and its default of 1 KiB holds few frames.
  static constexpr size_t recursion_stack_bytes = 8 << 10;

  std::shared_ptr<const Context> context_;
  const Driver& api_;
  ModuleHandle handle_;
  Compiled compiled_;
  SourceMap sources_;
  std::mutex mutex_;
  FailureRecord* failure_ = nullptr;
  Address claim_ = 0;
};

}  // namespace

Result<std::unique_ptr<Module>> load_module(const std::shared_ptr<const Context>& context, Compiled compiled,
                                            std::span<const Source> sources, const CompileOptions& options) {
  const Context::Current current(*context);
  const Driver& api = context->api;
  std::string code = std::move(compiled.output);
  if (!options.link.empty()) {
    code = KIRC_TRY(link(api, code, options));
  } else if (const auto missing = undefined_functions(code); !missing.empty()) {
    return Error(ErrorKind::Input, cat("nothing defines the extern function ", quote(missing[0]),
                                       "; add the .kir, .ptx or .cubin file that does"));
  }
  JitOptions jit(options.lineinfo);
  ModuleHandle handle = nullptr;
  KIRC_CHECK(jit.check(api,
                       api.load_module(&handle, code.c_str(), JitOptions::count, jit.keys(), jit.values()),
                       "load the code on the GPU", code));
  auto module = std::make_unique<CudaModule>(context, handle, std::move(compiled));
  KIRC_CHECK(module->watch_failures(sources));
  return std::unique_ptr<Module>(std::move(module));
}

}  // namespace kirc::cuda
