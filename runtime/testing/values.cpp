#include "runtime/testing/values.h"

#include <llvm/ADT/StringExtras.h>

#include <cmath>

#include "compiler/abi/scalars.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc::regression {
namespace {

using Tolerance = std::optional<double>;

Error bad(std::string message) { return {ErrorKind::Input, std::move(message)}; }

bool scalars_agree(Scalar scalar, const char* found, const char* wanted, Tolerance tolerance) {
  if (abi::is_complex(scalar)) {
    const Scalar part = abi::part_of(scalar);
    return scalars_agree(part, found, wanted, tolerance) &&
           scalars_agree(part, found + size_of(part), wanted + size_of(part), tolerance);
  }
  if (std::memcmp(found, wanted, size_of(scalar)) == 0) return true;
  if (!abi::is_float(scalar)) return false;
  const double a = to_double(scalar, found);
  const double b = to_double(scalar, wanted);
  if (std::isnan(a) && std::isnan(b)) return true;
  return tolerance && std::isfinite(b) && std::abs(a - b) <= *tolerance * std::max(1.0, std::abs(b));
}

// A record's padding plays no part.
bool agree(const Type& type, const char* found, const char* wanted, Tolerance tolerance) {
  if (type.kind == Type::Kind::Record) {
    return std::ranges::all_of(type.members, [&](const Member& member) {
      return agree(member.type, found + member.offset, wanted + member.offset, tolerance);
    });
  }
  const bool is_array = type.kind == Type::Kind::Array;
  const int64_t step = is_array ? type.element().size : size_of(type.scalar);
  for (int64_t at = 0; at < (is_array ? type.size : step * type.lanes); at += step) {
    if (is_array ? !agree(type.element(), found + at, wanted + at, tolerance)
                 : !scalars_agree(type.scalar, found + at, wanted + at, tolerance)) {
      return false;
    }
  }
  return true;
}

std::string index_text(int64_t flat, const std::vector<int64_t>& shape) {
  std::vector<int64_t> index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; flat /= shape[axis]) index[axis] = flat % shape[axis];
  return shape.empty() ? "" : cat('[', join(index, ", "), ']');
}

Status compare(const std::string& name, const HostArray& found, const HostArray& wanted,
               Tolerance tolerance) {
  if (found.shape != wanted.shape) {
    return bad(cat(name, " has the shape (", join(found.shape, ", "), "), but the expected value has (",
                   join(wanted.shape, ", "), ')'));
  }
  const int64_t size = found.element.size;
  int64_t differing = 0;
  int64_t first = 0;
  for (int64_t at = 0; at < found.size(); ++at) {
    if (!agree(found.element, &found.bytes[at * size], &wanted.bytes[at * size], tolerance) &&
        differing++ == 0)
      first = at;
  }
  if (differing == 0) return {};
  const auto element = [&](const HostArray& array) {
    return to_text(HostArray{.element = array.element, .bytes = array.bytes.substr(first * size, size)});
  };
  return bad(cat(name, index_text(first, found.shape), " is ", element(found), ", not ", element(wanted),
                 "; ", differing, " of ", counted(found.size(), "value"),
                 differing == 1 ? " differs" : " differ"));
}

}  // namespace

Status check_values(std::string_view expectation, const NamedArguments& arguments) {
  const auto [left, right] = llvm::StringRef(expectation).split('=');
  const auto [value, limit] = right.rsplit(" within ");
  const std::string name = left.trim().str();
  if (name.empty() || value.trim().empty()) return bad("EXPECT is written as in 'out = [1, 2] within 1e-6'");
  Tolerance tolerance;
  if (!limit.empty() && (limit.trim().getAsDouble(tolerance.emplace()) || !(*tolerance >= 0)))
    return bad(cat("a tolerance is a number such as 1e-6, not ", quote(limit)));
  const HostArray found = KIRC_TRY(arguments.fetch(name)).in_order(/*fortran=*/false);
  const HostArray wanted =
      KIRC_TRY(arguments.read_value(value.trim(), found.element, static_cast<int>(found.shape.size())))
          .in_order(/*fortran=*/false);
  return compare(name, found, wanted, tolerance);
}

}  // namespace kirc::regression
