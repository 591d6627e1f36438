#include <filesystem>

#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "kirc/files.h"
#include "kirc/flags.h"
#include "kirc/named_arguments.h"
#include "tools/kirc/commands.h"
#include "tools/kirc/picture.h"

namespace kirc::command {
namespace {

struct Save {
  std::string array;
  std::string file;

  bool is_picture() const { return file.ends_with(".png"); }
};

// Before the run, so that its results are not lost to a slip.
Result<Save> parse_save(const std::string& text) {
  const auto [array, file] = KIRC_TRY(parse_assignment(text, "--save"));
  if (!file.ends_with(".npy") && !file.ends_with(".png") && file != "-") {
    return Error(ErrorKind::Option, cat("--save writes .npy and .png files, not ", quote(file)));
  }
  const std::filesystem::path folder = std::filesystem::path(file).parent_path();
  if (std::error_code ignored; !folder.empty() && !std::filesystem::is_directory(folder, ignored)) {
    return Error(ErrorKind::Input,
                 cat("cannot write ", quote(file), ": there is no folder ", quote(folder.string())));
  }
  return Save{array, file};
}

Result<std::unique_ptr<Device>> open_device(const RunSettings& settings) {
  if (settings.check && settings.device == DeviceChoice::Cuda) {
    return Error(ErrorKind::Option, "--check runs on the CPU device; on a GPU, use --bounds-check");
  }
  if (settings.device != DeviceChoice::Cpu && !settings.check) {
    Result<std::unique_ptr<Device>> gpu = open_cuda_device();
    if (gpu) return gpu;
    if (settings.device == DeviceChoice::Cuda)
      return Error(gpu.error()).note("--device cpu needs no GPU, and 'kirc doctor' checks the set-up");
    show(std::array{Diagnostic{Severity::Note,
                               "running on the CPU device, because " + gpu.error().diagnostics[0].message}});
  }
  return open_cpu_device({.check = settings.check});
}

Status write_results(const NamedArguments& arguments, const std::vector<std::string>& prints,
                     const std::vector<Save>& saves) {
  for (const std::string& name : prints) {
    const HostArray array = KIRC_TRY(arguments.fetch(name));
    KIRC_CHECK(write_file("-", cat(name, " = ", to_text(array), '\n')));
  }
  for (const Save& save : saves) {
    HostArray array = KIRC_TRY(arguments.fetch(save.array));
    const std::string content = save.is_picture() ? KIRC_TRY(to_png(std::move(array))) : to_npy(array);
    KIRC_CHECK(write_file(save.file, content));
  }
  return {};
}

}  // namespace

Status run_kernel(const CompileSettings& compile_settings, const RunSettings& settings) {
  Launch launch{.grid = KIRC_TRY(parse_dim3(settings.grid, "--grid")), .shared_bytes = settings.shared_bytes};
  if (!settings.block.empty()) launch.block = KIRC_TRY(parse_dim3(settings.block, "--block"));
  std::vector<Save> saves;
  saves.reserve(settings.saves.size());
  for (const std::string& text : settings.saves) saves.push_back(KIRC_TRY(parse_save(text)));

  const Inputs inputs = KIRC_TRY(read_inputs(compile_settings));
  const std::unique_ptr<Device> device = KIRC_TRY(open_device(settings));
  const std::unique_ptr<Module> module = KIRC_TRY(device->load(inputs.sources, inputs.options));
  show(module->diagnostics());
  const KernelInfo& kernel = *KIRC_TRY(find_kernel(module->kernels(), settings.kernel));
  if (settings.block.empty()) {
    if (!kernel.block)
      return Error(ErrorKind::Option,
                   cat("--block is required, because ", quote(kernel.name), " has no @block"));
    launch.block = *kernel.block;
  }

  const NamedArguments arguments = KIRC_TRY(NamedArguments::bind(*device, kernel, settings.values));
  for (const std::string& name : settings.prints) KIRC_CHECK(arguments.describe(name));
  for (const Save& save : saves) {
    const HostArray form = KIRC_TRY(arguments.describe(save.array));
    if (save.is_picture()) KIRC_CHECK(check_drawable(form.element, form.shape));
  }
  KIRC_CHECK(module->run(kernel.name, launch, arguments.list()));
  return write_results(arguments, settings.prints, saves);
}

}  // namespace kirc::command
