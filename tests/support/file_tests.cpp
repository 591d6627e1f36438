#include "tests/support/file_tests.h"

#include "kirc/testing.h"
#include "tests/support/helpers.h"

namespace kirc::test {
namespace {

constexpr std::string_view on_gpu = "--device cuda";

// A file with runs on a GPU is two tests, so that the rest of it is not shown as skipped without one.
class FileTest final : public testing::Test {
 public:
  FileTest(std::string path, bool is_for_gpu) : path_(std::move(path)), is_for_gpu_(is_for_gpu) {}

  void TestBody() override {
    KIRC_NEEDS(!is_for_gpu_ || gpu() != nullptr, "a GPU");
    // Pinned, because this machine's toolkit need not be the one that recorded the baselines.
    const std::vector<TestResult> results = must(run_tests({&path_, 1}, {.pinned = true}));
    ASSERT_EQ(std::ranges::count(results, TestOutcome::Failed, &TestResult::outcome), 0) << to_text(results);
    for (const TestResult& result : results) {
      const bool is_ours = (result.name.find(on_gpu) != std::string::npos) == is_for_gpu_;
      if (is_ours && result.outcome == TestOutcome::Skipped) GTEST_SKIP() << to_text(results);
    }
  }

 private:
  std::string path_;
  bool is_for_gpu_;
};

}  // namespace

void register_file_tests(const std::string& folder) {
  const std::vector<std::string> folders{folder, "examples/workloads"};
  for (const std::string& path : must(find_tests(folders))) {
    const std::filesystem::path file = path;
    std::string name = file.parent_path().filename() / file.stem();
    std::ranges::replace(name, '/', '_');
    const auto add = [&](const std::string& title, bool is_for_gpu) {
      testing::RegisterTest(
          "File", title.c_str(), nullptr, nullptr, path.c_str(), 1,
          [path, is_for_gpu]() -> testing::Test* { return new FileTest(path, is_for_gpu); });
    };
    add(name, false);
    if (must(read_file(path)).find(on_gpu) != std::string::npos) add(name + "_gpu", true);
  }
}

}  // namespace kirc::test
