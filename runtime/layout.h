// Whether an array's elements lie side by side. It is inline because the Python extension asks too.
#pragma once

#include <span>
#include <utility>

#include "kirc/types.h"

namespace kirc {

// As in NumPy, the stride of an axis of extent 1 plays no part.
inline bool has_layout(std::span<const int64_t> shape, std::span<const int64_t> strides, int64_t element_size,
                       Layout layout) {
  if (layout == Layout::Any) return true;
  uint64_t wanted = element_size;
  for (size_t step = 0; step < shape.size(); ++step) {
    const size_t axis = layout == Layout::Fortran ? step : shape.size() - 1 - step;
    if (shape[axis] > 1 && std::cmp_not_equal(strides[axis], wanted)) return false;
    wanted *= shape[axis];
  }
  return true;
}

}  // namespace kirc
