#include "compiler/kir/builtins.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/StringRef.h>

#include "compiler/support/text.h"
#include "kirc/compile.h"

namespace kirc::kir {
namespace {

// Splits at the commas that are outside square brackets.
std::vector<llvm::StringRef> split_list(llvm::StringRef text) {
  std::vector<llvm::StringRef> items;
  size_t start = 0;
  bool in_brackets = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '[' || text[at] == ']') in_brackets = text[at] == '[';
    if (text[at] == ',' && !in_brackets) items.push_back(text.slice(std::exchange(start, at + 2), at));
  }
  if (!text.empty()) items.push_back(text.substr(start));
  return items;
}

std::string reference_row(const Builtin& row, TypeSet generic) {
  std::string use = cat('`', row.name, row.signature, '`');
  if (row.signature == "xyz") {
    use = cat('`', row.name, ".x`, `.y`, `.z`: i64");
  } else if (parse_signature(row.signature).is_value) {
    use = cat('`', row.name, "`: ", row.signature);
  }
  const std::string needs =
      row.min_sm > 0 ? cat(row.doc.empty() ? "" : " ", "Needs sm_", row.min_sm, '.') : "";
  return cat("| ", use, " | ", describe(generic), " | ", row.doc, needs, " |\n");
}

std::string reference_table(std::span<const Builtin> rows) {
  std::string text = "| builtin | T | meaning |\n|---|---|---|\n";
  for (size_t at = 0; at < rows.size();) {
    const Builtin& row = rows[at];
    TypeSet generic = 0;
    for (; at < rows.size() && rows[at].name == row.name && rows[at].signature == row.signature &&
           rows[at].min_sm == row.min_sm;
         ++at) {
      generic |= rows[at].generic;
    }
    if (!row.name.starts_with('_')) text += reference_row(row, generic);
  }
  return text;
}

std::string libdevice_table(std::span<const Builtin> rows) {
  std::vector<std::pair<std::string_view, std::string>> names_by_signature;
  for (const Builtin& row : rows) {
    auto entry =
        std::ranges::find(names_by_signature, row.signature, [](const auto& pair) { return pair.first; });
    if (entry == names_by_signature.end()) entry = names_by_signature.insert(entry, {row.signature, ""});
    entry->second += cat(" `", row.name.substr(row.name.find('.') + 1), '`');
  }
  std::string text =
      "`libdevice.NAME` calls `__nv_NAME`. What C returns through a pointer comes back in a tuple.\n\n"
      "| signature | names |\n|---|---|\n";
  for (const auto& [signature, names] : names_by_signature)
    text += cat("| `", signature, "` |", names, " |\n");
  return text;
}

}  // namespace

bool contains(TypeSet set, TypeRef type) {
  if (type->is_loose_vector()) return (set & loose_vectors) != 0;
  if (type->is(TypeKind::Vector)) return (set & vectors) != 0 && type->size == type->alignment;
  if (type->is(TypeKind::Record) || type->is(TypeKind::Tuple))
    return (set & records_and_tuples) != 0 && type->can_be_element();
  return type->is_scalar() && (set & set_of(type->scalar)) != 0;
}

std::string describe(TypeSet set) {
  using enum Scalar;
  std::vector<std::string_view> parts;
  const auto take = [&](TypeSet group, std::string_view name) {
    if ((set & group) != group) return;
    parts.push_back(name);
    set &= ~group;
  };
  take(set_of(I8, I16, I32, I64, U8, U16, U32, U64), "integers");
  take(set_of(F16, BF16, F32, F64), "floats");
  take(set_of(C64, C128), "complex numbers");
  for (const abi::ScalarRow& row : abi::scalars) take(set_of(row.scalar), row.name);
  take(vectors | loose_vectors, "vectors");
  take(vectors, "vectors of 2, 4, 8 or 16 numbers");
  if ((set & records_and_tuples) != 0) parts.insert(parts.end(), {"records", "tuples"});
  if (parts.size() < 2) return join(parts, "");
  return cat(join(std::span(parts).first(parts.size() - 1), ", "), " or ", parts.back());
}

std::span<const Builtin> find_builtin(std::string_view name) {
  static const auto index = [] {
    llvm::StringMap<std::span<const Builtin>> overloads;
    for (const BuiltinGroup& group : builtin_groups()) {
      for (const Builtin& row : group.rows) {
        std::span<const Builtin>& rows = overloads[row.name];
        rows = {rows.empty() ? &row : rows.data(), &row + 1};
      }
    }
    return overloads;
  }();
  return index.lookup(name);
}

Signature parse_signature(std::string_view text) {
  llvm::StringRef rest = text;
  if (!rest.consume_front("(")) return {.is_value = true, .results = {text}};
  Signature signature;
  auto [parameters, result] = rest.split(')');
  for (const llvm::StringRef parameter : split_list(parameters)) {
    if (parameter == "...") {
      signature.is_variadic = true;
      continue;
    }
    const auto [name, type] = parameter.split(": ");
    const bool is_place = type.ends_with(" T");
    signature.parameters.push_back({name, is_place ? type.drop_back(2) : "", is_place ? "T" : type});
  }
  result.consume_front(" -> ");
  for (const llvm::StringRef type : split_list(result.trim("()"))) signature.results.emplace_back(type);
  return signature;
}

}  // namespace kirc::kir

std::string kirc::builtin_reference() {
  std::string page =
      "# Builtins\n\n"
      "This page is the output of `kirc builtins`, which reads the compiler's own table.\n\n"
      "In a signature, `T` is one of the types listed and `R` is the type of its parts. "
      "`int` and `index` take any\n"
      "integer type, and `count` takes a constant. "
      "`atomic T`, `global T`, `shared T` and `place T` take an array\n"
      "element such as `a[i]`: in global or shared memory, in global memory, in shared memory, or anywhere.\n"
      "A builtin that takes only `T`s, and gives a `T` or a `bool`, also works on each lane of a vector.\n"
      "Your own declarations hide builtins of the same name.\n";
  for (const kir::BuiltinGroup& group : kir::builtin_groups()) {
    const bool is_libdevice = group.rows.data() == kir::libdevice_builtins().data();
    page += cat("\n## ", group.title, "\n\n",
                is_libdevice ? kir::libdevice_table(group.rows) : kir::reference_table(group.rows));
  }
  return page;
}
