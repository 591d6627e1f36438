# cmake -B build -DCMAKE_PREFIX_PATH=<where kirc is installed> && cmake --build build && build/embed_cpp
cmake_minimum_required(VERSION 3.21)
project(embed_cpp LANGUAGES CXX)

find_package(kirc REQUIRED)
add_executable(embed_cpp main.cpp)
target_compile_features(embed_cpp PRIVATE cxx_std_20)
target_link_libraries(embed_cpp PRIVATE kirc::kirc)
