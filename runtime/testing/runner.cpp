// Finding test files, and sharing them among threads.
#include <llvm/Support/Threading.h>

#include <filesystem>
#include <set>
#include <thread>

#include "compiler/support/llvm_guard.h"
#include "compiler/support/try.h"
#include "runtime/testing/file_test.h"

namespace kirc {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kinds_of_test = "a test is a .kir, .ll, .bc or .ptx file";

bool is_test(const fs::path& path) {
  const std::string extension = llvm::StringRef(path.extension().native()).lower();
  return extension == ".kir" || extension == ".ll" || extension == ".bc" || extension == ".ptx";
}

// Its test must fail, or a file that a build step did not write would pass unseen. pytest keeps the
// baselines of its fixture in baselines/MODULE/.
bool is_orphaned_baseline(const fs::path& path) {
  const fs::path tested = fs::path(path).replace_extension();
  std::error_code ignored;
  return path.extension() == ".baseline" && is_test(tested) &&
         !fs::exists(fs::symlink_status(tested, ignored)) &&
         path.parent_path().parent_path().filename() != "baselines";
}

// Hidden files and folders are passed over.
Result<std::vector<std::string>> tests_under(const std::string& path) {
  std::error_code error;
  const auto unreadable = [&] {
    return Error(ErrorKind::Input, cat("cannot read ", quote(path), ": ", error.message()));
  };
  const fs::file_status status = fs::status(path, error);
  if (error) return unreadable();
  std::vector<std::string> files;
  if (!fs::is_directory(status)) {
    if (is_test(path)) files.push_back(path);
  } else {
    for (fs::recursive_directory_iterator entry(path, error), end; !error && entry != end;
         entry.increment(error)) {
      if (std::error_code ignored; entry->path().filename().string().starts_with('.')) {
        entry.disable_recursion_pending();
      } else if (is_test(entry->path()) && !entry->is_directory(ignored)) {
        files.push_back(entry->path());
      } else if (is_orphaned_baseline(entry->path())) {
        files.push_back(fs::path(entry->path()).replace_extension());
      }
    }
    if (error) return unreadable();
  }
  if (files.empty())
    return Error(ErrorKind::Input, cat("found no test in ", quote(path), "; ", kinds_of_test));
  std::ranges::sort(files);
  return files;
}

Result<std::vector<TestResult>> run_files(const std::vector<std::string>& files, const TestOptions& options) {
  regression::Session session{options, KIRC_TRY(ptx::find_tools(options.toolkit))};
  std::vector<std::vector<TestResult>> by_file(files.size());
  std::atomic<size_t> next = 0;
  std::mutex progress_mutex;
  size_t done = 0;
  size_t failures = 0;
  bool is_stopped = false;
  const auto work = [&] {
    for (size_t at = next++; at < files.size(); at = next++) {
      by_file[at] = regression::test_file(files[at], session);
      const std::scoped_lock lock(progress_mutex);
      failures += std::ranges::count(by_file[at], TestOutcome::Failed, &TestResult::outcome);
      is_stopped = is_stopped || (options.progress && !options.progress(++done, files.size(), failures));
      if (is_stopped) return;
    }
  };
  {
    const size_t jobs = llvm::hardware_concurrency(options.jobs).compute_thread_count();
    std::vector<std::jthread> helpers(std::min(jobs, files.size()) - 1);
    for (std::jthread& helper : helpers) helper = std::jthread(work);
    work();
  }
  if (is_stopped) return Error(ErrorKind::Environment, "the tests were stopped");
  std::vector<TestResult> results;
  for (std::vector<TestResult>& of_file : by_file) std::ranges::move(of_file, std::back_inserter(results));
  return results;
}

}  // namespace

Result<std::vector<std::string>> find_tests(std::span<const std::string> paths) {
  if (paths.empty()) return Error(ErrorKind::Option, "there is no path to look for tests in");
  std::vector<std::string> files;
  std::set<fs::path> seen;
  for (const std::string& path : paths) {
    const std::vector<std::string> found = KIRC_TRY(tests_under(path));
    for (const std::string& file : found) {
      if (std::error_code ignored; seen.insert(fs::absolute(file, ignored).lexically_normal()).second)
        files.push_back(file);
    }
  }
  return files;
}

Result<std::vector<TestResult>> run_tests(std::span<const std::string> paths, const TestOptions& options) {
  constexpr double most_seconds = 1e6;
  if (options.jobs < 0) return Error(ErrorKind::Option, cat("cannot run ", options.jobs, " jobs"));
  if (const bool is_sound = options.timeout > 0 && options.timeout <= most_seconds; !is_sound)
    return Error(ErrorKind::Option, "the timeout must be above 0 and at most a million seconds");
  const std::vector<std::string> files = KIRC_TRY(find_tests(paths));
  return guard_llvm([&] { return run_files(files, options); });
}

}  // namespace kirc
