file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
target_sources(kirc_objects PRIVATE ${sources})

# The builtins that are written in KIR become one string literal.
file(GLOB library CONFIGURE_DEPENDS kir/library/*.kir)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${library})
set(library_text "")
foreach(file IN LISTS library)
  file(READ ${file} text)
  string(APPEND library_text "${text}")
endforeach()
file(CONFIGURE OUTPUT generated/kir_library.inc CONTENT "R\"kir(@library_text@)kir\"\n" @ONLY)
target_include_directories(kirc_objects PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
