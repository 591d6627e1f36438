// The functions of libdevice that KIR can call, for front ends that write KIR.
#pragma once

#include <optional>
#include <string_view>

#include "kirc/result.h"

namespace kirc {

// As KIR spells it: "(x: f32) -> (f32, f32)" for "sincosf". None if there is no such function.
KIRC_API std::optional<std::string_view> libdevice_signature(std::string_view name);

}  // namespace kirc
