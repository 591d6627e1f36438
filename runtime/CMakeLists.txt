file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
target_sources(kirc_objects PRIVATE ${sources})
