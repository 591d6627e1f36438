#include "tests/support/helpers.h"

#include "tools/kirc/commands.h"

namespace kirc::test {

Device* gpu() {
  static const Result<std::unique_ptr<Device>> device = open_cuda_device();
  return device ? device->get() : nullptr;
}

std::vector<std::string> kir_files_under(const std::string& folder) {
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.path().extension() == ".kir") files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

CommandResult run_kirc(const std::vector<std::string>& arguments) {
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const int status = command::run_command_line(arguments);
  const std::string errors = testing::internal::GetCapturedStderr();
  return {status, testing::internal::GetCapturedStdout() + errors};
}

}  // namespace kirc::test
