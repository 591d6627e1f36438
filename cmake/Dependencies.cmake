# tools/setup.sh installs all of these. LLVM_DIR or CMAKE_PREFIX_PATH points to your own.
find_package(Threads REQUIRED)
find_package(PNG REQUIRED)
find_package(CLI11 2.1 REQUIRED)
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.70 CONFIG REQUIRED COMPONENTS context)

find_package(LLVM 22.1 CONFIG REQUIRED HINTS /usr/lib/llvm-22)
llvm_map_components_to_libnames(llvm_libraries
  AsmParser BitReader Linker NVPTXCodeGen OrcJIT Passes X86CodeGen)
add_library(kirc_llvm INTERFACE)
target_include_directories(kirc_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(kirc_llvm INTERFACE ${llvm_libraries})
