// f16 and bf16 on the host, as their bits. `format` is Scalar::F16 or Scalar::BF16.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "kirc/types.h"

namespace kirc {

inline float from_half_bits(uint16_t bits, Scalar format) {
  const uint32_t wide = bits;
  if (format == Scalar::BF16) return std::bit_cast<float>(wide << 16);
  const uint32_t magnitude = (wide & 0x7FFF) << 13;
  const bool is_finite = (wide & 0x7C00) != 0x7C00;
  // The multiplication moves the exponent's bias, and is exact for subnormals too.
  const float size =
      is_finite ? std::bit_cast<float>(magnitude) * 0x1p112F : std::bit_cast<float>(magnitude | 0x7F800000);
  return (wide & 0x8000) != 0 ? -size : size;
}

// Rounds once, to nearest even.
inline uint16_t to_half_bits(double value, Scalar format) {
  if (std::isnan(value)) return 0x7FFF;
  const int fraction_bits = format == Scalar::F16 ? 10 : 7;
  const int min_exponent = format == Scalar::F16 ? -14 : -126;
  const int infinity = 0x7FFF >> fraction_bits << fraction_bits;
  const double size = std::min(std::abs(value), 0x1p200);
  const int exponent = std::max(static_cast<int>(std::bit_cast<uint64_t>(size) >> 52) - 1023, min_exponent);
  // A mantissa that rounds up to the next power of two carries into the exponent, as it should.
  const auto scale = std::bit_cast<double>(static_cast<uint64_t>(1023 + fraction_bits - exponent) << 52);
  const int bits = ((exponent - min_exponent) << fraction_bits) + static_cast<int>(std::lrint(size * scale));
  return std::min(bits, infinity) | (std::signbit(value) ? 0x8000 : 0);
}

}  // namespace kirc
