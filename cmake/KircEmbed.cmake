# kirc_embed(TARGET NAME SOURCES FILE... [ARCHS sm_75...] [OPTIONS FLAG...])
#
# Compiles the sources when TARGET is built, and again when they or a file that they import changes.
# Its code can then include NAME.h, which defines the array NAME
# for kirc_load_package or Device::load_package. OPTIONS are flags of the kirc command.
function(kirc_embed target name)
  cmake_parse_arguments(PARSE_ARGV 2 given "" "" "SOURCES;ARCHS;OPTIONS")
  if(NOT given_SOURCES OR given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: kirc_embed(TARGET NAME SOURCES FILE... [ARCHS sm_75...] [OPTIONS FLAG...])")
  endif()
  if(given_ARCHS)
    list(JOIN given_ARCHS "," archs)
    list(APPEND given_OPTIONS --arch ${archs})
  endif()
  set(absolute_sources "")
  foreach(source IN LISTS given_SOURCES)
    get_filename_component(source "${source}" ABSOLUTE)
    list(APPEND absolute_sources "${source}")
  endforeach()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/kirc_embedded/${target}")
  add_custom_command(OUTPUT "${folder}/${name}.h"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND kirc::command embed ${given_SOURCES} --name ${name} -o "${folder}/${name}.h"
            --depfile "${folder}/${name}.d" ${given_OPTIONS}
    DEPENDS ${absolute_sources} kirc::command
    DEPFILE "${folder}/${name}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling the kernels of ${name}"
    VERBATIM)
  target_sources(${target} PRIVATE "${folder}/${name}.h")
  target_include_directories(${target} PRIVATE "${folder}")
endfunction()
