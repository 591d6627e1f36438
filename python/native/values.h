// Python's numbers as a kernel's scalars.
#pragma once

#include "python/native/common.h"

namespace kirc::python {

enum class Conversion : uint8_t { Done, WrongType, OutOfRange };

// An integer becomes any number, and a float any float or complex number. Nothing is cut off or wrapped.
Conversion write_scalar(nb::handle value, Scalar scalar, std::byte* bytes);

}  // namespace kirc::python
