// The parts of kirc/device.h that every device shares.
#include "kirc/device.h"

#include <list>

#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "kirc/timing.h"
#include "runtime/cuda/driver.h"

namespace kirc {
namespace {

Error too_long(size_t bytes, size_t size) {
  return {ErrorKind::Input, cat("cannot copy ", bytes, " bytes: the buffer has ", size)};
}

// Views of owning arguments.
class Views {
 public:
  Result<std::span<const ArgumentView>> of(std::span<const Argument> arguments) {
    std::vector<ArgumentView>& views = lists_.emplace_back();
    for (const Argument& argument : arguments) views.push_back(KIRC_TRY(view_of(argument)));
    return std::span<const ArgumentView>(views);
  }

 private:
  Result<ArgumentView> view_of(const Argument& argument) {
    using Kind = ArgumentView::Kind;
    if (const auto* value = std::get_if<ValueArgument>(&argument))
      return ArgumentView{Kind::Value, {.type = &value->type}, value->bytes.data()};
    if (const auto* tuple = std::get_if<TupleArgument>(&argument))
      return ArgumentView{Kind::Tuple, {}, KIRC_TRY(of(*tuple)).data(), static_cast<int>(tuple->size())};
    const auto& array = std::get<ArrayArgument>(argument);
    if (!array.strides.empty() && array.strides.size() != array.shape.size())
      return Error(ErrorKind::Input, "an array does not have one stride for each axis");
    return ArgumentView{Kind::Array,        {.type = &array.element},
                        array.data,         static_cast<int>(array.shape.size()),
                        array.shape.data(), array.strides.empty() ? nullptr : array.strides.data()};
  }

  std::list<std::vector<ArgumentView>> lists_;
};

}  // namespace

Status Buffer::write(std::span<const std::byte> from_host) {
  if (from_host.size() > size()) return too_long(from_host.size(), size());
  return from_host.empty() ? Status() : copy_in(from_host);
}

Status Buffer::read(std::span<std::byte> to_host) const {
  if (to_host.size() > size()) return too_long(to_host.size(), size());
  return to_host.empty() ? Status() : copy_out(to_host);
}

Result<int64_t> Kernel::best_block_size(int64_t shared_bytes) const {
  if (const std::optional<Dim3>& block = info().block) return block->count();
  constexpr int64_t warp = 32;
  const int64_t most = resources().max_threads;
  int64_t best = std::min(warp, most);
  int64_t best_resident = 0;
  for (int64_t threads = warp; threads <= most; threads += warp) {
    const int64_t resident = threads * KIRC_TRY(blocks_per_processor(threads, shared_bytes));
    if (resident > 0 && resident >= best_resident)
      std::tie(best, best_resident) = std::pair(threads, resident);
  }
  return best;
}

Result<const KernelInfo*> find_kernel(std::span<const KernelInfo> kernels, std::string_view name) {
  if (kernels.empty())
    return Error(ErrorKind::Input, "the source has no kernel")
        .note("a generic kernel needs an instance, such as --instance 'name[f32]'");
  if (name.empty() && kernels.size() == 1) return kernels.data();
  if (const auto found = std::ranges::find(kernels, name, &KernelInfo::name); found != kernels.end())
    return &*found;
  const auto name_of = [](const KernelInfo& kernel) { return std::string_view(kernel.name); };
  return Error(ErrorKind::Input,
               name.empty() ? "there are several kernels; name one"
                            : cat("there is no kernel ", quote(name), did_you_mean(name, kernels, name_of)))
      .note("the kernels are " + join(kernels, ", ", name_of));
}

Result<std::shared_ptr<const Kernel>> Module::kernel(std::string_view name) const {
  return kernel_at(KIRC_TRY(find_kernel(kernels(), name)) - kernels().data());
}

Status Module::run(std::string_view name, const Launch& launch, std::span<const Argument> arguments) const {
  const std::shared_ptr<const Kernel> found = KIRC_TRY(kernel(name));
  Views views;
  return launch_and_wait(*found, launch, KIRC_TRY(views.of(arguments)));
}

Result<Timing> time_kernel(Device& device, const Kernel& kernel, const Launch& launch,
                           std::span<const Argument> arguments) {
  Views views;
  return time_kernel(device, kernel, launch, KIRC_TRY(views.of(arguments)));
}

Result<std::unique_ptr<Module>> Device::load(std::string_view source, const CompileOptions& options) {
  const Source named{"<source>", std::string(source)};
  return load({&named, 1}, options);
}

Result<std::unique_ptr<Device>> open_default_device() {
  const cuda::DriverState state = cuda::loaded_driver().state;
  if (state != cuda::DriverState::Ready && state != cuda::DriverState::Broken) return open_cpu_device();
  Result<std::unique_ptr<Device>> gpu = open_cuda_device();
  if (gpu) return gpu;
  return Error(gpu.error()).note("ask for the CPU device by name, or run 'kirc doctor'");
}

}  // namespace kirc
