// All that a C++ program needs to compile and launch kernels. kirc/kirc.h is the C interface.
#pragma once

#include "kirc/cache.h"
#include "kirc/compile.h"
#include "kirc/device.h"
#include "kirc/device_array.h"
#include "kirc/options.h"
#include "kirc/package.h"
