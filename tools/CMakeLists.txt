# The subcommands are a library of their own, so that the file tests can run them in process.
file(GLOB sources CONFIGURE_DEPENDS kirc/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(kirc_subcommands STATIC ${sources})
target_include_directories(kirc_subcommands PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(kirc_subcommands PRIVATE CLI11::CLI11 PNG::PNG)

add_executable(kirc_command kirc/main.cpp)
target_link_libraries(kirc_command PRIVATE kirc_subcommands kirc)
set_target_properties(kirc_command PROPERTIES OUTPUT_NAME kirc)

add_executable(kirc_timer bench/timer.cpp)
target_link_libraries(kirc_timer PRIVATE kirc_subcommands kirc Threads::Threads)
