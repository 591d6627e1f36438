# Compiler and linker settings for every target.
include(CheckLinkerFlag)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

find_program(KIRC_CCACHE ccache)
if(KIRC_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${KIRC_CCACHE})
endif()

# Contraction would change the bits of folded constants and of the CPU device's arithmetic.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -ffunction-sections -fdata-sections)
# GCC 12 raises these falsely inside std::variant and std::string.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-restrict>")
if(KIRC_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

check_linker_flag(CXX -fuse-ld=lld KIRC_HAS_LLD)
if(KIRC_HAS_LLD)
  add_link_options(-fuse-ld=lld)
endif()
# The cache tells builds apart by this.
add_link_options(LINKER:--build-id=sha1)
# Loading is most of a small compile's time, so load as few libraries and relocations as possible.
add_link_options(LINKER:--gc-sections LINKER:--as-needed)

option(KIRC_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
if(NOT KIRC_SANITIZE)
  add_link_options(-static-libstdc++ -static-libgcc)
else()
  # LLVM's libraries may have no type information for the vptr check.
  set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -g1 -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(${sanitizers})
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    # libkirc.so may leave no symbol undefined, so it needs the shared runtime.
    execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.asan-x86_64.so
      OUTPUT_VARIABLE sanitizer_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
    cmake_path(GET sanitizer_runtime PARENT_PATH sanitizer_folder)
    add_link_options(-shared-libsan LINKER:-rpath,${sanitizer_folder})
  endif()
endif()

# The sanitizers and the linter always go through every file, so it pays to read the common headers once. The release
# build does without: it leans on ccache, and shows that each file includes what it uses.
option(KIRC_PRECOMPILE_HEADERS "Read the common headers once for each target" ${KIRC_SANITIZE})
function(kirc_precompile_headers target)
  if(KIRC_PRECOMPILE_HEADERS)
    target_precompile_headers(${target} PRIVATE <algorithm> <chrono> <filesystem> <functional> <map> <mutex> <ranges>
      <set> <span> <thread> <variant> <llvm/ADT/StringExtras.h> ${PROJECT_SOURCE_DIR}/include/kirc/kirc.hpp ${ARGN})
  endif()
endfunction()
