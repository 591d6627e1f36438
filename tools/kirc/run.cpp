#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "compiler/support/files.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "kirc/files.h"
#include "kirc/flags.h"
#include "kirc/named_arguments.h"
#include "kirc/timing.h"
#include "runtime/arrays/run_words.h"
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
  KIRC_CHECK(check_writable(file));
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

// What the timed launches print is dropped. On a GPU the driver prints it, so only the descriptor can tell.
Result<Timing> time_silently(Device& device, const Kernel& kernel, const Launch& launch,
                             std::span<const Argument> arguments) {
  const auto send_output_to = [](int descriptor) {
    std::fflush(stdout);
    const bool is_sent = ::dup2(descriptor, STDOUT_FILENO) >= 0;
    ::close(descriptor);
    return is_sent;
  };
  const Error failure(ErrorKind::Environment, "cannot set standard output aside while the kernel is timed");
  const int output = ::dup(STDOUT_FILENO);
  if (output < 0) return failure;
  const bool is_silent = send_output_to(::open("/dev/null", O_WRONLY));
  Result<Timing> timing = is_silent ? time_kernel(device, kernel, launch, arguments) : failure;
  return send_output_to(output) ? timing : failure;
}

// The run may have taken long, so a result that cannot go where it should is kept in the temporary folder.
Status write_or_rescue(const std::string& file, std::string_view content) {
  Status status = write_file(file, content);
  if (status || file == "-") return status;
  std::error_code ignored;
  std::string folder = std::filesystem::temp_directory_path(ignored) / "kirc-XXXXXX";
  if (ignored || ::mkdtemp(folder.data()) == nullptr) return status;
  const std::string spare = folder / std::filesystem::path(file).filename();
  if (write_file(spare, content))
    return Error(status.error()).note(cat("the result is in ", quote(spare), " instead"));
  std::filesystem::remove(folder, ignored);
  return status;
}

Status print_array(const NamedArguments& arguments, const std::string& name) {
  const HostArray array = KIRC_TRY(arguments.fetch(name));
  return write_file("-", cat(name, " = ", to_text(array), '\n'));
}

Status save_array(const NamedArguments& arguments, const Save& save) {
  HostArray array = KIRC_TRY(arguments.fetch(save.array));
  const std::string content = save.is_picture() ? KIRC_TRY(to_png(std::move(array))) : to_npy(array);
  return write_or_rescue(save.file, content);
}

// One that fails does not stop the others.
Status write_results(const NamedArguments& arguments, const std::vector<std::string>& prints,
                     const std::vector<Save>& saves) {
  Problems problems;
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    problems.add(Error(ErrorKind::Environment, "cannot write what the kernel printed to standard output"));
  for (const std::string& name : prints) problems.add(print_array(arguments, name));
  for (const Save& save : saves) problems.add(save_array(arguments, save));
  return problems.status();
}

}  // namespace

Status run_kernel(const CompileSettings& compile_settings, const RunSettings& settings) {
  Launch launch{.grid = KIRC_TRY(parse_dim3(settings.grid, "--grid")), .shared_bytes = settings.shared_bytes};
  std::optional<Dim3> block;
  if (!settings.block.empty()) block = KIRC_TRY(parse_dim3(settings.block, "--block"));
  std::vector<Save> saves;
  saves.reserve(settings.saves.size());
  for (const std::string& text : settings.saves) saves.push_back(KIRC_TRY(parse_save(text)));

  const Inputs inputs = KIRC_TRY(read_inputs(compile_settings));
  const std::unique_ptr<Device> device = KIRC_TRY(open_device(settings));
  const std::unique_ptr<Module> module = KIRC_TRY(device->load(inputs.sources, inputs.options));
  show(module->diagnostics());
  const KernelInfo& kernel = *KIRC_TRY(find_kernel(module->kernels(), settings.kernel));
  launch.block = KIRC_TRY(choose_block(kernel, block));

  const NamedArguments arguments = KIRC_TRY(NamedArguments::bind(*device, kernel, settings.values));
  for (const std::string& name : settings.prints) KIRC_CHECK(arguments.describe(name));
  for (const Save& save : saves) {
    const HostArray form = KIRC_TRY(arguments.describe(save.array));
    if (save.is_picture()) KIRC_CHECK(check_drawable(form.element, form.shape));
  }
  std::optional<Timing> timing;
  if (settings.time)
    timing =
        KIRC_TRY(time_silently(*device, *KIRC_TRY(module->kernel(kernel.name)), launch, arguments.list()));
  KIRC_CHECK(module->run(kernel.name, launch, arguments.list()));
  KIRC_CHECK(write_results(arguments, settings.prints, saves));
  if (!timing) return {};
  if (std::ranges::count(saves, "-", &Save::file) == 0) return write_file("-", to_text(*timing));
  std::fputs(to_text(*timing).c_str(), stderr);  // the array has standard output to itself
  return {};
}

}  // namespace kirc::command
