file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
target_sources(kirc_objects PRIVATE ${sources})

if(KIRC_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # The check of indirect calls reads the bytes before a function, and a kernel's code can start a page. Frames that
  # are kept aside move at each call, so the stack of a thread that spins would never repeat.
  file(GLOB on_fibers cpu/*.cpp)
  set_source_files_properties(${on_fibers} TARGET_DIRECTORY kirc_objects
    PROPERTIES COMPILE_OPTIONS "-fno-sanitize=function;-fsanitize-address-use-after-return=never")
endif()
