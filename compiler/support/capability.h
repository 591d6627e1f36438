// Reading the name of a target that kirc may not know.
#pragma once

#include <string_view>

namespace kirc {

// 107 for sm_107 or compute_107a; 0 for what is no target's name.
int capability_in(std::string_view target);

}  // namespace kirc
