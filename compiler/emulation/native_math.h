// The functions that native code calls for arithmetic that x86 has no instruction for.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace kirc::host {

enum class Rounded : uint8_t { Add, Multiply, Divide, Sqrt, Fma, Narrow, FromSigned, FromUnsigned };
enum class Rounding : uint8_t { Nearest, Zero, Down, Up };

// `double (i32 Rounded, i32 Rounding, i32 is_f32, double a, double b, double c)`. An integer is passed as the
// bits of `a`.
constexpr std::string_view rounded_symbol = "kirc.math.rounded";
// `i32 (i32 Scalar, i32 a, i32 b, i32 c)`, on the bits of 16-bit floats.
constexpr std::string_view half_fma_symbol = "kirc.math.half_fma";

// Those two, and what LLVM's own code generation calls. Native code can reach nothing else in the process.
std::vector<std::pair<std::string_view, uintptr_t>> native_math_symbols();

}  // namespace kirc::host
