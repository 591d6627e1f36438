// What both devices check and prepare before a launch.
#pragma once

#include "kirc/device.h"

namespace kirc {

// The memory that an array or record argument can reach.
struct ArgumentMemory {
  std::string name;
  size_t slot;  // the one that holds its data pointer
  uintptr_t data;
  uintptr_t begin;  // below `data` when a stride is negative
  uintptr_t end;
  int64_t element_size;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  bool is_restrict;
};

struct PackedArguments {
  std::vector<uint64_t> slots;  // one for each parameter of Numba's ABI, with the value in its low bytes
  std::vector<ArgumentMemory> memory;
};

// An error when the launch's shape or any argument does not suit the kernel.
Result<PackedArguments> prepare_launch(const KernelInfo& kernel, const Launch& launch,
                                       std::span<const Argument> arguments);

std::vector<int64_t> contiguous_strides(std::span<const int64_t> shape, int64_t element_size,
                                        bool is_fortran);

}  // namespace kirc
