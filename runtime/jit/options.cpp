// Compile options as the cache's keys and packages hold them.
#include "compiler/options/table.h"
#include "runtime/jit/archive.h"

namespace kirc::jit {

NamedOptions to_named_options(const CompileOptions& options) {
  const CompileOptions defaults;
  const auto encoded = [](const auto& value) { return encode(value); };
  NamedOptions named;
  for (const options::Row& row : options::table) {
    std::string value = options::visit_value(options, row, encoded);
    if (value != options::visit_value(defaults, row, encoded)) named.emplace(row.name, std::move(value));
  }
  return named;
}

std::optional<CompileOptions> from_named_options(const NamedOptions& named) {
  CompileOptions options;
  for (const auto& option : named) {
    const options::Row* row = options::find_row(option.first);
    if (row == nullptr ||
        !options::visit_value(options, *row, [&](auto& value) { return decode(option.second, value); }))
      return std::nullopt;
  }
  return options;
}

}  // namespace kirc::jit
