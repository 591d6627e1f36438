// Arrays on the host: NumPy's .npy files, and values written as text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kirc/result.h"
#include "kirc/types.h"

namespace kirc {

struct KIRC_API HostArray {
  Type element;
  std::vector<int64_t> shape;  // empty for a single value
  bool is_fortran = false;
  std::string bytes;

  static Result<HostArray> zeros(Type element, std::vector<int64_t> shape);
  int64_t size() const;
  std::vector<int64_t> strides() const;
  // The same values, held in the given order.
  HostArray in_order(bool fortran) &&;
};

// Reads versions 1 to 3, in either order and byte order. The file must hold `element`: nothing is converted.
// A vector's lanes are the file's last axis, and bf16 is NumPy's two-byte void.
KIRC_API Result<HostArray> parse_npy(std::string content, const Type& element);
// The same, with whatever element type the file holds.
KIRC_API Result<HostArray> parse_npy(std::string content);
KIRC_API std::string to_npy(const HostArray& array);

// Reads a value of `element`, or lists of them nested `rank` deep: `2.5`, `true`, `1+2j`, `[[1, 2], [3, 4]]`.
// A vector or record is written `(1, 2)`.
KIRC_API Result<HostArray> parse_array(std::string_view text, const Type& element, int rank);
// In the form that parse_array reads, with the fewest digits that give each float back.
KIRC_API std::string to_text(const HostArray& array);

// The value of a bool, integer or float.
KIRC_API double to_double(Scalar scalar, const char* bytes);

}  // namespace kirc
