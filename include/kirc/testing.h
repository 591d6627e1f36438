// Regression tests of kernels: baselines, and directives in comments. docs/testing.md gives both formats.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "kirc/ptx.h"

namespace kirc {

enum class TestOutcome : uint8_t { Passed, Failed, Skipped, Recorded };

// Of one case of a file, with one choice from its matrix.
struct TestResult {
  std::string file;
  std::string name;
  TestOutcome outcome = TestOutcome::Passed;
  std::string message;  // why it failed or was skipped, or what changed
  double seconds = 0;
};

struct TestOptions {
  bool update = false;           // record baselines and OUTPUT lines instead of comparing with them
  bool pinned = false;           // skip a difference that another version of an outside tool may have caused
  bool require_toolkit = false;  // fail a test that would be skipped for want of a part of the CUDA toolkit
  bool require_gpu = false;      // likewise for a GPU
  int jobs = 0;                  // files at once; 0: one for each core
  double timeout = 300;          // seconds for one run on the CPU device
  ToolkitPaths toolkit;
  // Called after each file, one call at a time, from any thread. Returning false stops the tests.
  std::function<bool(size_t files_done, size_t files, size_t failures)> progress;
};

// The .kir, .ll, .bc and .ptx files among the paths and under them. A path that has none is an error.
KIRC_API Result<std::vector<std::string>> find_tests(std::span<const std::string> paths);

// The results are in the order of the files. The driver writes what a GPU prints to standard output, so that
// is redirected during a GPU run whose output is compared.
KIRC_API Result<std::vector<TestResult>> run_tests(std::span<const std::string> paths,
                                                   const TestOptions& options = {});

// Compares with the baseline at `path`, or records it. `how_to_record` is the command that a failure
// suggests.
KIRC_API TestResult check_baseline(const Stats& stats, const std::string& path, const TestOptions& options,
                                   std::string_view how_to_record);

// Every result that has something to say, then the totals.
KIRC_API std::string to_text(std::span<const TestResult> results, bool colour = false);
KIRC_API std::string to_junit(std::span<const TestResult> results);

}  // namespace kirc
