find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(kirc_tests ${sources})
target_link_libraries(kirc_tests PRIVATE kirc_fuzz_parsers kirc_subcommands kirc_objects GTest::gmock)
kirc_precompile_headers(kirc_tests <gmock/gmock.h>)
add_dependencies(kirc_tests kirc_command)

# The tests name their files from the project's root.
gtest_discover_tests(kirc_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600)
