// What holds the table and the options' fields together.
#include "compiler/options/table.h"

#include <algorithm>
#include <utility>

namespace kirc::options {
namespace {

struct AnyValue {
  template <class T>
  operator T() const;
};

// The most values that can initialise the struct.
template <class Struct, class... Values>
constexpr size_t field_count() {
  if constexpr (requires { Struct{Values()..., AnyValue()}; }) {
    return field_count<Struct, Values..., AnyValue>();
  } else {
    return sizeof...(Values);
  }
}

constexpr bool is_unique(const Row& row) {
  return std::ranges::count(table, row.field, &Row::field) == 1 &&
         std::ranges::count(table, row.name, &Row::name) == 1;
}

// The field `toolkit` is there through its own fields.
static_assert(table.size() == field_count<CompileOptions>() - 1 + field_count<ToolkitPaths>() &&
                  std::ranges::all_of(table, is_unique),
              "each option needs one row, or the cache's key would miss it");

}  // namespace

const Row* find_row(std::string_view name) {
  const auto* row = std::ranges::find(table, name, &Row::name);
  return row != table.end() ? row : nullptr;
}

}  // namespace kirc::options
