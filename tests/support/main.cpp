#include <gtest/gtest.h>

#include "tests/support/file_tests.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  kirc::test::register_file_tests("tests/files");
  return RUN_ALL_TESTS();
}
