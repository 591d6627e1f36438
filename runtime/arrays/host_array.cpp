#include <algorithm>
#include <cstring>
#include <new>

#include "compiler/support/text.h"
#include "kirc/arrays.h"
#include "runtime/launch.h"

namespace kirc {

Result<HostArray> HostArray::zeros(Type element, std::vector<int64_t> shape) {
  const auto too_large = [&] {
    return Error(ErrorKind::Input, cat("an array of shape ", join(shape, "x"), " does not fit in memory"));
  };
  int64_t bytes = element.size;
  for (const int64_t extent : shape) {
    if (extent < 0) return Error(ErrorKind::Input, "an extent cannot be negative");
    if (__builtin_mul_overflow(bytes, extent, &bytes)) return too_large();
  }
  try {
    std::string zeros(bytes, '\0');
    return HostArray{std::move(element), std::move(shape), false, std::move(zeros)};
  } catch (const std::exception&) {
    return too_large();
  }
}

int64_t HostArray::size() const { return std::ssize(bytes) / element.size; }

std::vector<int64_t> HostArray::strides() const {
  return contiguous_strides(shape, element.size, is_fortran);
}

HostArray HostArray::in_order(bool fortran) && {
  if (fortran != is_fortran && shape.size() > 1) {
    const std::vector<int64_t> from = strides();
    std::string reordered(bytes.size(), '\0');
    std::vector<int64_t> index(shape.size());
    int64_t offset = 0;
    for (size_t to = 0; to < bytes.size(); to += element.size) {
      std::memcpy(&reordered[to], &bytes[offset], element.size);
      for (size_t step = 0; step < shape.size(); ++step) {
        const size_t axis = fortran ? step : shape.size() - 1 - step;
        offset += from[axis];
        if (++index[axis] < shape[axis]) break;
        offset -= std::exchange(index[axis], 0) * from[axis];
      }
    }
    bytes = std::move(reordered);
  }
  is_fortran = fortran;
  return std::move(*this);
}

}  // namespace kirc
