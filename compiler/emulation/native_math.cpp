#include "compiler/emulation/native_math.h"

#include <array>
#include <cfenv>
#include <cstring>

#include "compiler/support/half.h"

namespace kirc::host {
namespace {

// The volatiles keep the operation between the two changes of the rounding mode.
template <class Float>
double compute(Rounded operation, const volatile double& a, const volatile double& b,
               const volatile double& c) {
  const auto narrow = [](double value) { return static_cast<Float>(value); };
  volatile Float result = 0;
  switch (operation) {
    case Rounded::Add: result = narrow(a) + narrow(b); break;
    case Rounded::Multiply: result = narrow(a) * narrow(b); break;
    case Rounded::Divide: result = narrow(a) / narrow(b); break;
    case Rounded::Sqrt: result = std::sqrt(narrow(a)); break;
    case Rounded::Fma: result = std::fma(narrow(a), narrow(b), narrow(c)); break;
    case Rounded::Narrow: result = narrow(a); break;
    case Rounded::FromSigned: result = static_cast<Float>(std::bit_cast<int64_t>(double{a})); break;
    case Rounded::FromUnsigned: {
      // A long double holds it exactly. The direct conversion is built for rounding to nearest.
      const volatile auto exact = static_cast<long double>(std::bit_cast<uint64_t>(double{a}));
      result = static_cast<Float>(exact);
      break;
    }
  }
  return result;
}

double rounded(uint32_t operation, uint32_t rounding, uint32_t is_f32, double a, double b, double c) {
  constexpr std::array modes{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(modes[rounding]);
  const double result =
      (is_f32 != 0 ? compute<float> : compute<double>)(static_cast<Rounded>(operation), a, b, c);
  std::fesetround(FE_TONEAREST);
  return result;
}

uint32_t half_fma(uint32_t format_number, uint32_t a, uint32_t b, uint32_t c) {
  const auto format = static_cast<Scalar>(format_number);
  const double product = double{from_half_bits(a, format)} * from_half_bits(b, format);  // exact
  const double addend = from_half_bits(c, format);
  double sum = product + addend;
  // Round the sum to odd, so that the second rounding gives what one would have.
  const double addend_part = sum - product;
  const double lost = (product - (sum - addend_part)) + (addend - addend_part);
  if (std::isfinite(sum) && lost != 0 && (std::bit_cast<uint64_t>(sum) & 1) == 0)
    sum = std::nextafter(sum, lost * INFINITY);
  return to_half_bits(sum, format);
}

// A 16-bit float travels in the low bits of a vector register, as a float does.
float extend_f16(float bits) { return from_half_bits(std::bit_cast<uint32_t>(bits), Scalar::F16); }

template <class From, Scalar Format>
float truncate(From value) {
  return std::bit_cast<float>(uint32_t{to_half_bits(value, Format)});
}

template <class Function>
uintptr_t address(Function* function) {
  return reinterpret_cast<uintptr_t>(function);
}

}  // namespace

std::vector<std::pair<std::string_view, uintptr_t>> native_math_symbols() {
  using Unary = double(double);
  return {
      {rounded_symbol, address(rounded)},
      {half_fma_symbol, address(half_fma)},
      {"__extendhfsf2", address(extend_f16)},
      {"__truncsfhf2", address(truncate<float, Scalar::F16>)},
      {"__truncdfhf2", address(truncate<double, Scalar::F16>)},
      {"__truncsfbf2", address(truncate<float, Scalar::BF16>)},
      {"__truncdfbf2", address(truncate<double, Scalar::BF16>)},
      {"memcpy", address(::memcpy)},
      {"memmove", address(::memmove)},
      {"memset", address(::memset)},
      {"exp2f", address(::exp2f)},
      {"log2f", address(::log2f)},
      {"sinf", address(::sinf)},
      {"cosf", address(::cosf)},
      {"sincosf", address(::sincosf)},
      {"tanhf", address(::tanhf)},
      // For processors without SSE 4.1 or FMA.
      {"floorf", address(::floorf)},
      {"ceilf", address(::ceilf)},
      {"truncf", address(::truncf)},
      {"roundevenf", address(::roundevenf)},
      {"fmaf", address(::fmaf)},
      {"floor", address<Unary>(::floor)},
      {"ceil", address<Unary>(::ceil)},
      {"trunc", address<Unary>(::trunc)},
      {"roundeven", address<Unary>(::roundeven)},
      {"fma", address<double(double, double, double)>(::fma)},
  };
}

}  // namespace kirc::host
