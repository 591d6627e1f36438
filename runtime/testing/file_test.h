// All the tests of one file.
#pragma once

#include "compiler/stats/measure.h"
#include "kirc/testing.h"
#include "runtime/testing/launcher.h"

namespace kirc::regression {

// What the files of one call share.
struct Session {
  const TestOptions& options;
  ptx::Tools tools;
  SharedGpu gpu;
};

std::vector<TestResult> test_file(const std::string& path, Session& session);

}  // namespace kirc::regression
