#include "compiler/pipeline.h"
#include "compiler/support/llvm_guard.h"
#include "compiler/support/try.h"
#include "runtime/cpu/execution.h"

namespace kirc {
namespace cpu {
namespace {

// What an H100 allows a block, so that a kernel that runs here can run there.
constexpr int64_t max_shared_bytes = 227 << 10;

class CpuBuffer final : public Buffer {
 public:
  explicit CpuBuffer(size_t size) : pages_(size, /*will_use_all=*/true), size_(size) {}

  void* data() const override { return pages_.data(); }
  size_t size() const override { return size_; }

 private:
  Status copy_in(std::span<const std::byte> from_host) override {
    std::ranges::copy(from_host, pages_.data());
    return {};
  }

  Status copy_out(std::span<std::byte> to_host) const override {
    std::copy_n(pages_.data(), to_host.size(), to_host.data());
    return {};
  }

  Pages pages_;
  size_t size_;
};

class CpuModule final : public Module {
 public:
  CpuModule(std::unique_ptr<host::Program> program, CpuOptions options)
      : program_(std::move(program)), options_(std::move(options)) {}

  const std::vector<KernelInfo>& kernels() const override { return program_->kernel_infos; }
  const std::vector<Diagnostic>& diagnostics() const override { return program_->diagnostics; }

  Status run(std::string_view name, const Launch& launch, std::span<const Argument> arguments) override {
    const KernelInfo* info = KIRC_TRY(find_kernel(kernels(), name));
    const host::Kernel& kernel = program_->kernels[info - kernels().data()];
    if (kernel.unsupported) return Error(ErrorKind::Input, std::vector{*kernel.unsupported});
    const PackedArguments packed = KIRC_TRY(prepare_launch(*info, launch, arguments));
    if (launch.shared_bytes > max_shared_bytes) {
      return Error(ErrorKind::Input, cat("a block can have ", max_shared_bytes,
                                         " bytes of dynamic shared memory, not ", launch.shared_bytes));
    }
    return guard_llvm([&] {
      Execution execution{*program_, kernel, launch, packed, options_};
      prepare_arguments(execution);
      return run_blocks(execution);
    });
  }

 private:
  std::unique_ptr<host::Program> program_;
  CpuOptions options_;
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(CpuOptions options) : options_(std::move(options)) {}

  std::string name() const override { return "the CPU"; }
  // It has every feature of the language.
  std::string arch() const override { return "sm_90"; }

  Result<std::unique_ptr<Buffer>> allocate(size_t bytes) override {
    try {
      return std::unique_ptr<Buffer>(std::make_unique<CpuBuffer>(bytes));
    } catch (const std::bad_alloc&) {
      return Error(ErrorKind::Environment, cat("cannot allocate ", bytes, " bytes: out of memory"));
    }
  }

  Result<std::unique_ptr<Module>> load(std::span<const Source> sources,
                                       const CompileOptions& options) override {
    if (!options.link.empty()) {
      return Error(ErrorKind::Input, cat("the CPU device cannot run ", quote(options.link[0].name),
                                         "; it links .kir files only"));
    }
    CompileOptions for_device = options;
    if (for_device.arch.empty()) for_device.arch = arch();
    std::unique_ptr<host::Program> program =
        KIRC_TRY(compile_for_host(sources, for_device, hooks(), options_.check));
    return std::unique_ptr<Module>(std::make_unique<CpuModule>(std::move(program), options_));
  }

 private:
  CpuOptions options_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Device> open_cpu_device(CpuOptions options) {
  return std::make_unique<cpu::CpuDevice>(std::move(options));
}

}  // namespace kirc
