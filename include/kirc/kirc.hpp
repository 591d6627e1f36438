// All that a C++ program needs to compile and launch kernels. kirc/kirc.h is the C interface.
#pragma once

#if __cplusplus < 202002L
#error "kirc's C++ interface needs C++20: add -std=c++20, or in CMake target_compile_features(... cxx_std_20)"
#endif

#include "kirc/cache.h"
#include "kirc/compile.h"
#include "kirc/device.h"
#include "kirc/device_array.h"
#include "kirc/options.h"
#include "kirc/package.h"
