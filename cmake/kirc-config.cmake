# find_package(kirc) gives the library kirc::kirc, the program kirc::command and the function kirc_embed.
include(${CMAKE_CURRENT_LIST_DIR}/kirc-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/KircEmbed.cmake)
