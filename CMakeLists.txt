cmake_minimum_required(VERSION 3.25)
include(cmake/SetUp.cmake)
project(kirc VERSION 0.2.0 DESCRIPTION "A compiler for GPU kernels" LANGUAGES C CXX)

option(KIRC_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(KIRC_BUILD_PYTHON "Build the Python package, which needs nanobind" OFF)
option(KIRC_WARNINGS_AS_ERRORS "Fail on a compiler warning" OFF)

include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)

# The library's code, compiled once for libkirc.so and for the tests that look inside it.
add_library(kirc_objects OBJECT)
add_subdirectory(compiler)
add_subdirectory(runtime)
target_include_directories(kirc_objects PUBLIC include ${PROJECT_SOURCE_DIR})
target_link_libraries(kirc_objects PUBLIC kirc_llvm Boost::context Threads::Threads ${CMAKE_DL_LIBS})
# For runtime/variants/static_objects.cpp.
target_link_options(kirc_objects INTERFACE LINKER:--wrap=__cxa_atexit LINKER:-z,nodelete)
# For compiler/passes/zero_signs.cpp.
target_link_options(kirc_objects INTERFACE
  LINKER:--wrap=_ZN4llvm18matchSelectPatternEPNS_5ValueERS1_S2_PNS_11Instruction7CastOpsEj)
# Not for clang-tidy, which goes through all that is precompiled even where a file uses none of it.
if(KIRC_SANITIZE)
  set(ir_headers <llvm/IR/IRBuilder.h> <llvm/IR/IntrinsicInst.h> <llvm/IR/Module.h> <llvm/IR/PassManager.h>)
endif()
kirc_precompile_headers(kirc_objects ${ir_headers})

# LLVM and the C++ runtime are inside and hidden, so neither meets another copy in the host program.
add_library(kirc SHARED)
add_library(kirc::kirc ALIAS kirc)
target_include_directories(kirc PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(kirc PRIVATE kirc_objects)
target_link_options(kirc PRIVATE
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map LINKER:--no-undefined LINKER:-Bsymbolic)
set_target_properties(kirc PROPERTIES SOVERSION 0)

add_subdirectory(tools)

include(cmake/Install.cmake)
include(cmake/KircEmbed.cmake)
include(cmake/KircTest.cmake)

if(KIRC_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(KIRC_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)

  # The tests build the examples against an installed kirc. This target is for clang-tidy.
  add_executable(embed_cpp EXCLUDE_FROM_ALL examples/embed_cpp/main.cpp)
  target_link_libraries(embed_cpp PRIVATE kirc::kirc)
endif()
