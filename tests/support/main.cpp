#include <gtest/gtest.h>

#include "tests/support/file_tests.h"
#include "tests/support/helpers.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  // The user's cache is left alone.
  const auto scratch = kirc::test::must(kirc::ScratchFolder::create());
  ::setenv("KIRC_CACHE_DIR", scratch.file("cache").c_str(), /*replace=*/1);
  kirc::test::register_file_tests("tests/files");
  return RUN_ALL_TESTS();
}
