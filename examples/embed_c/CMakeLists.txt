# cmake -B build -DCMAKE_PREFIX_PATH=<where kirc is installed> && cmake --build build && build/embed_c
cmake_minimum_required(VERSION 3.21)
project(embed_c LANGUAGES C)

find_package(kirc REQUIRED)
add_executable(embed_c main.c)
target_link_libraries(embed_c PRIVATE kirc::kirc)
kirc_embed(embed_c saxpy_kernels SOURCES saxpy.kir ARCHS sm_75 sm_90)
