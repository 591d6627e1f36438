// Arrays as PNG pictures.
#pragma once

#include "kirc/arrays.h"

namespace kirc::command {

// An error unless to_png can draw such an array.
Status check_drawable(const Type& element, const std::vector<int64_t>& shape);

// A 2-D array becomes grey, from black for its least finite value to white for its greatest. A u8 array of
// shape (height, width, 3 or 4) is taken as RGB or RGBA.
Result<std::string> to_png(HostArray array);

}  // namespace kirc::command
