#include <llvm/ADT/StringExtras.h>

#include <charconv>
#include <cmath>
#include <cstring>

#include "compiler/abi/scalars.h"
#include "compiler/kir/constants.h"
#include "compiler/support/half.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "kirc/arrays.h"

namespace kirc {
namespace {

template <class T>
T read_as(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class T>
void append(std::string& bytes, T value, size_t size = sizeof(T)) {
  bytes.append(reinterpret_cast<const char*>(&value), size);
}

void append_float(std::string& bytes, double value, Scalar scalar) {
  if (abi::part_of(scalar) == Scalar::F64) return append(bytes, value);
  if (abi::part_of(scalar) == Scalar::F32) return append(bytes, static_cast<float>(value));
  append(bytes, to_half_bits(value, scalar));
}

class TextReader {
 public:
  explicit TextReader(std::string_view text) : rest_(text) {}

  Result<HostArray> run(const Type& element, int rank) && {
    HostArray array{element, std::vector<int64_t>(rank, -1)};
    KIRC_CHECK(lists(element, array.shape, array.bytes));
    if (!rest_.trim().empty()) return expected("the end of the value");
    for (int64_t& extent : array.shape) extent = std::max<int64_t>(extent, 0);
    return array;
  }

 private:
  bool accept(llvm::StringRef text) {
    rest_ = rest_.ltrim();
    return rest_.consume_front(text);
  }

  Error expected(std::string_view what) const {
    constexpr size_t shown = 20;
    return {ErrorKind::Input,
            cat("expected ", what, rest_.empty() ? "" : ", found " + quote(rest_.take_front(shown)))};
  }

  // An extent is -1 until the first list along its axis has been read.
  Status lists(const Type& element, std::span<int64_t> shape, std::string& bytes) {
    if (shape.empty()) return value(element, bytes);
    if (!accept("[")) return expected("'['");
    int64_t count = 0;
    for (; !accept("]"); ++count) {
      KIRC_CHECK(lists(element, shape.subspan(1), bytes));
      if (!accept(",") && !rest_.starts_with(']')) return expected("',' or ']'");
    }
    if (shape[0] >= 0 && shape[0] != count)
      return Error(ErrorKind::Input, cat("expected a list of ", shape[0], ", found one of ", count));
    shape[0] = count;
    return {};
  }

  Status value(const Type& type, std::string& bytes) {
    if (type.kind == Type::Kind::Scalar) return scalar(type.scalar, bytes);
    if (type.kind == Type::Kind::Array) {
      std::vector<int64_t> extents = type.extents;
      return lists(type.element(), extents, bytes);
    }
    if (!accept("(")) return expected(cat("'(' and the members of ", type.name));
    const size_t start = bytes.size();
    for (size_t at = 0; at < (type.members.empty() ? type.lanes : type.members.size()); ++at) {
      if (at > 0 && !accept(",")) return expected(cat("',' and the next member of ", type.name));
      if (!type.members.empty()) bytes.resize(start + type.members[at].offset);
      KIRC_CHECK(type.members.empty() ? scalar(type.scalar, bytes) : value(type.members[at].type, bytes));
    }
    bytes.resize(start + type.size);
    return accept(")") ? Status() : expected("')'");
  }

  std::optional<double> real() {
    const bool is_negative = accept("-");
    if (!is_negative) accept("+");
    double value = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
    if (error != std::errc() || rest_.starts_with('-')) return std::nullopt;
    rest_ = rest_.drop_front(end - rest_.begin());
    return is_negative ? -value : value;
  }

  Result<kir::Number> number(kir::TypeRef type) {
    if (type->is_integer()) {
      const llvm::StringRef start = rest_.ltrim();
      const bool is_negative = accept("-");
      if (!is_negative) accept("+");
      const llvm::StringRef digits = rest_.take_while([](char c) { return llvm::isAlnum(c) || c == '.'; });
      uint64_t value = 0;
      const bool is_hex = digits.starts_with_insensitive("0x");
      if (!digits.drop_front(is_hex ? 2 : 0).getAsInteger(is_hex ? 16 : 10, value)) {
        rest_ = rest_.drop_front(digits.size());
        return kir::Number(is_negative ? -kir::Integer{value} : kir::Integer{value});
      }
      rest_ = start;
      return expected(cat("an integer for ", type->name));
    }
    const std::optional<double> first = real();
    if (!first) return expected(cat("a number for ", type->name));
    if (!type->is_complex()) return kir::Number(*first);
    if (accept("j")) return kir::Number(kir::Complex(0, *first));
    if (!rest_.starts_with('+') && !rest_.starts_with('-')) return kir::Number(kir::Complex(*first));
    const std::optional<double> second = real();
    if (!second || !accept("j")) return expected("an imaginary part, as in 1+2j");
    return kir::Number(kir::Complex(*first, *second));
  }

  Status scalar(Scalar scalar, std::string& bytes) {
    if (scalar == Scalar::Bool) {
      const bool is_true = accept("true") || accept("True") || accept("1");
      if (!is_true && !accept("false") && !accept("False") && !accept("0")) return expected("true or false");
      append(bytes, is_true);
      return {};
    }
    const kir::TypeRef type = types_.of(scalar);
    const kir::Number written = KIRC_TRY(number(type));
    const kir::Number value = KIRC_TRY(kir::adopt(written, type));
    if (const auto* integer = std::get_if<kir::Integer>(&value)) append(bytes, *integer, type->size);
    if (const auto* single = std::get_if<double>(&value)) append_float(bytes, *single, scalar);
    if (const auto* pair = std::get_if<kir::Complex>(&value)) {
      append_float(bytes, pair->real(), scalar);
      append_float(bytes, pair->imag(), scalar);
    }
    return {};
  }

  llvm::StringRef rest_;
  kir::TypeTable types_;
};

std::string scalar_text(Scalar scalar, const char* bytes) {
  if (scalar == Scalar::Bool) return *bytes != 0 ? "true" : "false";
  if (scalar == Scalar::I64) return cat(read_as<int64_t>(bytes));
  if (scalar == Scalar::U64) return cat(read_as<uint64_t>(bytes));
  if (abi::is_complex(scalar)) {
    const Scalar part = abi::part_of(scalar);
    const std::string imaginary = scalar_text(part, bytes + size_of(part));
    return cat(scalar_text(part, bytes), imaginary.starts_with('-') ? "" : "+", imaginary, 'j');
  }
  const double value = to_double(scalar, bytes);
  if (abi::is_integer(scalar)) return cat(static_cast<int64_t>(value));
  if (std::isnan(value)) return "nan";
  std::array<char, 32> buffer{};
  return {buffer.data(), scalar == Scalar::F64
                             ? std::to_chars(buffer.begin(), buffer.end(), value).ptr
                             : std::to_chars(buffer.begin(), buffer.end(), static_cast<float>(value)).ptr};
}

std::string lists_text(const Type& element, std::span<const int64_t> shape, const char*& bytes);

std::string value_text(const Type& type, const char* bytes) {
  if (type.kind == Type::Kind::Scalar) return scalar_text(type.scalar, bytes);
  if (type.kind == Type::Kind::Array) return lists_text(type.element(), type.extents, bytes);
  std::vector<std::string> members;
  members.reserve(type.members.size());
  for (const Member& member : type.members) members.push_back(value_text(member.type, bytes + member.offset));
  for (int lane = 0; type.members.empty() && lane < type.lanes; ++lane)
    members.push_back(scalar_text(type.scalar, bytes + (lane * size_of(type.scalar))));
  return cat('(', join(members, ", "), ')');
}

std::string lists_text(const Type& element, std::span<const int64_t> shape, const char*& bytes) {
  if (shape.empty()) return value_text(element, std::exchange(bytes, bytes + element.size));
  std::string text = "[";
  for (int64_t at = 0; at < shape[0]; ++at)
    text += (at > 0 ? ", " : "") + lists_text(element, shape.subspan(1), bytes);
  return text + ']';
}

}  // namespace

Result<HostArray> parse_array(std::string_view text, const Type& element, int rank) {
  return TextReader(text).run(element, rank);
}

std::string to_text(const HostArray& array) {
  const HostArray ordered = HostArray(array).in_order(/*fortran=*/false);
  const char* bytes = ordered.bytes.data();
  return lists_text(ordered.element, ordered.shape, bytes);
}

double to_double(Scalar scalar, const char* bytes) {
  switch (scalar) {
    case Scalar::Bool: return *bytes != 0 ? 1 : 0;
    case Scalar::I8: return read_as<int8_t>(bytes);
    case Scalar::I16: return read_as<int16_t>(bytes);
    case Scalar::I32: return read_as<int32_t>(bytes);
    case Scalar::I64: return static_cast<double>(read_as<int64_t>(bytes));
    case Scalar::U8: return read_as<uint8_t>(bytes);
    case Scalar::U16: return read_as<uint16_t>(bytes);
    case Scalar::U32: return read_as<uint32_t>(bytes);
    case Scalar::U64: return static_cast<double>(read_as<uint64_t>(bytes));
    case Scalar::F16:
    case Scalar::BF16: return from_half_bits(read_as<uint16_t>(bytes), scalar);
    case Scalar::F32:
    case Scalar::C64: return read_as<float>(bytes);
    case Scalar::F64:
    case Scalar::C128: break;
  }
  return read_as<double>(bytes);
}

}  // namespace kirc
