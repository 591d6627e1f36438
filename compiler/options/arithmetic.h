// The rules that decide the value of an operation, apart from the language that the code came in.
#pragma once

#include <cstdint>

namespace kirc {

// When `a * b + c` becomes one fused multiply-add.
enum class Fusion : uint8_t {
  Never,
  OnSource,       // in each function as it is written, so that every device and backend gives the same bits
  AfterInlining,  // as libNVVM does: across calls too, and only in optimised code
};

// A front end states the rules that its source asks for, and ResolvedOptions::applied_to() adds the options.
// The defaults are KIR's.
struct Arithmetic {
  bool integers_wrap = false;    // otherwise signed overflow is undefined, and the checker reports it
  bool ptx_conversions = false;  // a NaN becomes the integer that PTX's cvt gives, and not 0
  Fusion fusion = Fusion::OnSource;
  // These three hold for f32 in the whole module, with the builtins and libdevice.
  bool flush_subnormals = false;
  bool approximate_division = false;
  bool approximate_sqrt = false;
  bool fast_functions = false;  // each of the user's KIR functions is as if marked @fastmath
};

// What Numba's programs get from libNVVM.
constexpr Arithmetic numba_arithmetic{
    .integers_wrap = true, .ptx_conversions = true, .fusion = Fusion::AfterInlining};

}  // namespace kirc
