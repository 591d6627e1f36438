// Makes each file that `kirc test` finds a test of this suite. docs/testing.md gives the directives.
#pragma once

#include <string>

namespace kirc::test {

// Those under `folder`, and the baselines of the workloads.
void register_file_tests(const std::string& folder);

}  // namespace kirc::test
