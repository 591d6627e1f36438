// What a kernel can be given.
#pragma once

#include <array>
#include <complex>
#include <cstddef>
#include <cstring>
#include <ranges>
#include <tuple>
#include <type_traits>
#include <variant>
#include <vector>

#include "kirc/types.h"

namespace kirc {

// Where memory lies: the number of a GPU, or one of these.
constexpr int host_memory = -1;
constexpr int unknown_memory = -2;  // kirc finds out, at each launch
constexpr int any_memory = -3;      // pinned or managed: every device reaches it

// The two 16-bit floats, as their bits.
struct Half {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

// The scalar type that the C++ type T stands for, if any.
template <class T>
constexpr std::optional<Scalar> scalar_of() {
  if constexpr (std::is_same_v<T, bool>) return Scalar::Bool;
  if constexpr (std::is_integral_v<T> && sizeof(T) <= 8) {
    constexpr bool is_signed = std::is_signed_v<T>;
    if constexpr (sizeof(T) == 1) return is_signed ? Scalar::I8 : Scalar::U8;
    if constexpr (sizeof(T) == 2) return is_signed ? Scalar::I16 : Scalar::U16;
    if constexpr (sizeof(T) == 4) return is_signed ? Scalar::I32 : Scalar::U32;
    return is_signed ? Scalar::I64 : Scalar::U64;
  }
  if constexpr (std::is_same_v<T, Half>) return Scalar::F16;
  if constexpr (std::is_same_v<T, BFloat16>) return Scalar::BF16;
  if constexpr (std::is_same_v<T, float>) return Scalar::F32;
  if constexpr (std::is_same_v<T, double>) return Scalar::F64;
  if constexpr (std::is_same_v<T, std::complex<float>>) return Scalar::C64;
  if constexpr (std::is_same_v<T, std::complex<double>>) return Scalar::C128;
  return std::nullopt;
}

// The type of a value, or of an array's elements.
struct ElementType {
  Scalar scalar = Scalar::Bool;
  int64_t struct_size = 0;     // when set: a C or C++ struct, for a vector or record of that size
  const Type* type = nullptr;  // when set: the whole description

  template <class T>
  static constexpr ElementType of() {
    static_assert(std::is_trivially_copyable_v<T>, "a kernel takes only plain data");
    if constexpr (constexpr auto scalar = scalar_of<std::remove_cv_t<T>>(); scalar.has_value()) {
      return {.scalar = *scalar};
    } else {
      return {.struct_size = sizeof(T)};
    }
  }
};

// One argument of a launch. It owns nothing. Typed launches, C and Python all come down to it.
struct ArgumentView {
  enum class Kind : uint8_t { Value, Array, Tuple };

  Kind kind = Kind::Value;
  ElementType element;
  const void* data = nullptr;  // a value's bytes, an array's first element, or a tuple's ArgumentViews
  int rank = 0;                // or a tuple's length; a record is passed as an array of rank 0
  const int64_t* shape = nullptr;
  const int64_t* strides = nullptr;  // in bytes; null means C order
  int location = unknown_memory;
  bool is_read_only = false;  // a kernel that writes to the array is then refused
};

// An array in memory that someone else owns.
template <class T, int Rank = 1>
struct View {
  T* data = nullptr;
  std::array<int64_t, Rank> shape{};
  std::optional<std::array<int64_t, Rank>> strides = std::nullopt;  // in bytes; none means C order
  int location = unknown_memory;
  bool is_read_only = false;  // a kernel that writes to the array is then refused

  ArgumentView argument() const {
    return {ArgumentView::Kind::Array,
            ElementType::of<T>(),
            data,
            Rank,
            shape.data(),
            strides ? strides->data() : nullptr,
            location,
            is_read_only};
  }
};

// The arguments that own their descriptions, for programs that learn the types as they run.

// A scalar or a vector, as its bytes in memory.
struct ValueArgument {
  Type type;
  std::array<std::byte, 16> bytes{};

  template <class T>
  static ValueArgument of(Scalar scalar, const T& value) {
    static_assert(sizeof(T) <= sizeof bytes);
    ValueArgument argument{Type::of(scalar)};
    std::memcpy(argument.bytes.data(), &value, sizeof(T));
    return argument;
  }
};

struct ArrayArgument {
  Type element;
  void* data = nullptr;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  // in bytes; empty means C order
};

struct Argument;
using TupleArgument = std::vector<Argument>;

struct Argument : std::variant<ValueArgument, ArrayArgument, TupleArgument> {
  using variant::variant;
};

namespace detail {

// The view of one argument of a typed launch, with whatever that view points to.
template <class T>
class Described {
 public:
  explicit Described(const T& value) {
    if constexpr (std::is_same_v<T, ArgumentView>) {
      view = value;
    } else if constexpr (requires { value.argument(); }) {
      view = value.argument();
    } else if constexpr (std::ranges::contiguous_range<const T>) {
      extent_ = std::ranges::ssize(value);
      view = {ArgumentView::Kind::Array, ElementType::of<std::ranges::range_value_t<T>>(),
              std::ranges::data(value), 1, &extent_};
    } else if constexpr (std::is_pointer_v<T>) {
      view = {ArgumentView::Kind::Value, {Scalar::U64}, static_cast<const void*>(&value)};
    } else {
      view = {ArgumentView::Kind::Value, ElementType::of<T>(), &value};
    }
  }
  Described(const Described&) = delete;

  ArgumentView view;

 private:
  int64_t extent_ = 0;
};

template <class... Members>
class Described<std::tuple<Members...>> {
 public:
  explicit Described(const std::tuple<Members...>& tuple)
      : Described(tuple, std::index_sequence_for<Members...>()) {}
  Described(const Described&) = delete;

  ArgumentView view{ArgumentView::Kind::Tuple, {}, nullptr, sizeof...(Members)};

 private:
  template <size_t... At>
  Described(const std::tuple<Members...>& tuple, std::index_sequence<At...> /*unused*/)
      : members_(std::get<At>(tuple)...), views_{std::get<At>(members_).view...} {
    view.data = views_.data();
  }

  std::tuple<Described<std::remove_cvref_t<Members>>...> members_;
  std::array<ArgumentView, sizeof...(Members)> views_;
};

}  // namespace detail
}  // namespace kirc
