#include "compiler/editor/symbols.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <set>

#include "compiler/kir/builtins.h"
#include "compiler/support/text.h"

namespace kirc::editor {
namespace {

namespace syntax = kir::syntax;
using kir::TypeRef;

constexpr auto keywords = std::to_array<std::string_view>(
    {"and",    "arithmetic",    "asm",   "assert", "break",     "const",  "continue", "else",
     "export", "extern",        "false", "fn",     "for",       "if",     "import",   "in",
     "kernel", "let",           "local", "not",    "or",        "record", "restrict", "return",
     "shared", "static_assert", "true",  "type",   "unaligned", "var",    "while"});
constexpr auto array_members = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"shape", "The extents, as a tuple of `i64`."},
    {"strides", "The strides in bytes, as a tuple of `i64`."},
    {"size", "The number of elements."},
    {"ndim", "The number of axes."},
    {"itemsize", "The bytes of one element."},
    {"T", "The view with the axes in reverse order."},
    {"view", "`view(T)`: the same bytes as elements of `T`."},
    {"reshape", "`reshape(m, n, ...)`: the same elements with other extents."},
});
constexpr std::string_view libdevice_prefix = "libdevice.";

bool is_name_character(char c) { return llvm::isAlnum(c) || c == '_'; }
bool is_same(Span a, Span b) { return a.file == b.file && a.begin == b.begin && a.end == b.end; }

class Finder {
 public:
  Finder(const Analysis& analysis, Span word)
      : analysis_(analysis), sources_(analysis.sources), program_(analysis.program.get()), word_(word) {}

  std::vector<Symbol> run() && {
    if (word_.begin > 0 && analysis_.text()[word_.begin - 1] == '.') {
      add_members();
      return std::move(found_);
    }
    if (add_named_fields()) return std::move(found_);
    for (const syntax::Item& item : analysis_.file().items) {
      if (holds_word(item.span)) add_locals(item);
    }
    std::ranges::reverse(found_);
    for (const auto& file : analysis_.files) {
      for (const syntax::Item& item : file->items) add_item(item);
    }
    add_builtins("");
    add_types();
    for (const std::string_view keyword : keywords) found_.push_back({keyword, SymbolKind::Keyword});
    std::set<std::string_view> seen;
    std::erase_if(found_, [&](const Symbol& symbol) { return !seen.insert(symbol.name).second; });
    return std::move(found_);
  }

 private:
  bool holds_word(Span span) const {
    return span.file == word_.file && span.begin <= word_.begin && word_.begin < span.end;
  }

  std::string first_line(Span span) const {
    return llvm::StringRef(sources_.text(span)).split('\n').first.rtrim(" {").str();
  }

  // The comment lines right above a declaration.
  std::string comment_above(Span span) const {
    llvm::StringRef before = sources_.text({span.file, 0, span.begin});
    std::vector<std::string_view> lines;
    while ((before = before.rtrim(" \t")).consume_back("\n")) {
      const size_t start = before.rfind('\n') + 1;
      llvm::StringRef line = before.substr(start).ltrim();
      if (line.starts_with("#line ") || !line.consume_front("#")) break;
      lines.insert(lines.begin(), line.trim());
      before = before.take_front(start);
    }
    return join(lines, "\n");
  }

  // In generic code, a variable has a type for each instance.
  void add_variable(std::string_view keyword, const syntax::Name& name, Span declaration) {
    std::vector<std::string_view> types;
    if (program_ != nullptr) {
      for (const kir::Variable& variable : program_->variables) {
        if (is_same(variable.span, name.span) && variable.name == name.text &&
            !variable.type->is(kir::TypeKind::Error) && !llvm::is_contained(types, variable.type->name))
          types.push_back(variable.type->name);
      }
    }
    found_.push_back(
        {name.text, keyword == "const " ? SymbolKind::Constant : SymbolKind::Variable,
         types.empty() ? first_line(declaration) : cat(keyword, name.text, ": ", join(types, " | ")),
         comment_above(declaration), name.span});
  }

  void add_pattern(std::string_view keyword, const syntax::Expr& pattern, Span declaration) {
    if (const auto* name = pattern.as<syntax::Reference>())
      add_variable(keyword, {name->name, pattern.span}, declaration);
    if (const auto* wrapped = pattern.as<syntax::Parenthesised>())
      add_pattern(keyword, *wrapped->inner, declaration);
    if (const auto* tuple = pattern.as<syntax::Tuple>()) {
      for (const syntax::Expr* element : tuple->elements) add_pattern(keyword, *element, declaration);
    }
  }

  // From the outermost to the nearest.
  void add_locals(const syntax::Block& block) {
    if (!holds_word(block.span)) return;
    for (const syntax::Stmt* statement : block.statements) {
      if (const auto* declare = std::get_if<syntax::Declare>(&statement->node)) {
        if (statement->span.end <= word_.begin || holds_word(declare->pattern->span)) {
          add_pattern(cat(syntax::storage_keywords[static_cast<size_t>(declare->storage)], ' '),
                      *declare->pattern, statement->span);
        }
      } else if (const auto* alias = std::get_if<syntax::Alias>(&statement->node)) {
        if (statement->span.end <= word_.begin || holds_word(alias->name.span)) {
          found_.push_back({alias->name.text, SymbolKind::Type, first_line(statement->span),
                            comment_above(statement->span), alias->name.span});
        }
      } else if (const auto* loop = std::get_if<syntax::Loop>(&statement->node)) {
        if (loop->pattern != nullptr && (holds_word(loop->pattern->span) || holds_word(loop->body.span)))
          add_pattern("", *loop->pattern, statement->span);
        add_locals(loop->body);
      } else if (const auto* branch = std::get_if<syntax::If>(&statement->node)) {
        for (const syntax::Arm& arm : branch->arms) add_locals(arm.body);
      }
    }
  }

  void add_field(const syntax::Field& field, SymbolKind kind) {
    found_.push_back(
        {field.name.text, kind, first_line(field.span), comment_above(field.span), field.name.span});
  }

  void add_locals(const syntax::Item& item) {
    if (holds_word(item.name.span)) return;
    if (const auto* record = std::get_if<syntax::Record>(&item.node)) {
      for (const syntax::Field& field : record->fields) {
        if (holds_word(field.name.span)) add_field(field, SymbolKind::Field);
      }
    }
    const auto* function = std::get_if<syntax::Function>(&item.node);
    if (function == nullptr) return;
    for (const syntax::GenericParameter& generic : function->generics) {
      found_.push_back({generic.name.text, generic.type ? SymbolKind::Constant : SymbolKind::Type,
                        first_line(generic.span), cat("A generic parameter of `", item.name.text, "`."),
                        generic.name.span});
    }
    for (const syntax::Field& parameter : function->parameters) {
      if (holds_word(parameter.name.span) || holds_word(function->body.span))
        add_field(parameter, SymbolKind::Variable);
    }
    add_locals(function->body);
  }

  void add_item(const syntax::Item& item) {
    const bool is_private = item.name.text.starts_with('_') && item.span.file != word_.file;
    if (item.name.text.empty() || is_private) return;
    Symbol symbol{item.name.text, SymbolKind::Constant, first_line(item.span), comment_above(item.span),
                  item.name.span};
    if (const auto* function = std::get_if<syntax::Function>(&item.node)) {
      symbol.kind = SymbolKind::Function;
      const Span last = function->result ? function->result->span : function->parameters_span;
      if (last.end > item.span.begin) symbol.declaration = sources_.text(item.span.through(last));
    } else if (std::holds_alternative<syntax::Record>(item.node)) {
      symbol.kind = SymbolKind::Type;
      symbol.declaration = sources_.text(item.span);
    } else if (std::holds_alternative<syntax::Alias>(item.node)) {
      symbol.kind = SymbolKind::Type;
    } else if (std::holds_alternative<syntax::KernelInstance>(item.node)) {
      symbol.kind = SymbolKind::Function;
    }
    found_.push_back(std::move(symbol));
  }

  // Those whose names have the prefix, and no further dot.
  void add_builtins(std::string_view prefix) {
    for (const kir::BuiltinGroup& group : kir::builtin_groups()) {
      for (const kir::Builtin& row : group.rows) {
        llvm::StringRef name = row.name;
        if (!name.consume_front(prefix) || name.starts_with("_") || name.contains('.')) continue;
        const bool is_value = !row.signature.starts_with('(');
        if (found_.empty() || found_.back().place || found_.back().name != std::string_view(name))
          found_.push_back(
              {name, is_value ? SymbolKind::Constant : SymbolKind::Function, "", std::string(row.doc)});
        std::string& overloads = found_.back().declaration;
        overloads += cat(overloads.empty() ? "" : "\n", row.name, is_value ? ": " : "",
                         row.signature == "xyz" ? "{ x: i64, y: i64, z: i64 }" : row.signature,
                         row.generic != 0 ? "  # T: " + kir::describe(row.generic) : "");
      }
    }
  }

  void add_types() {
    kir::TypeTable types;
    std::vector<std::string_view> names = kir::TypeTable::common_names();
    names.push_back(sources_.text(word_));
    for (const std::string_view name : names) {
      if (const TypeRef type = types.named(name))
        found_.push_back({name, SymbolKind::Type, type->name,
                          cat(counted(type->size, "byte"), ", aligned to ", type->alignment, '.')});
    }
  }

  // For `Name(word=...)`.
  bool add_named_fields() {
    const auto names_word = [&](const syntax::Expr* argument) {
      return argument->as<syntax::Named>() != nullptr && holds_word(argument->as<syntax::Named>()->name.span);
    };
    for (const syntax::Expr& expr : analysis_.file().expressions) {
      const auto* call = expr.as<syntax::Call>();
      if (call == nullptr || std::ranges::none_of(call->arguments, names_word)) continue;
      add_record_fields([&](const syntax::Item& item, const syntax::Field& /*field*/) {
        return item.name.text == sources_.text(call->callee->span);
      });
      return true;
    }
    return false;
  }

  void add_record_fields(llvm::function_ref<bool(const syntax::Item&, const syntax::Field&)> is_wanted) {
    for (const auto& file : analysis_.files) {
      for (const syntax::Item& item : file->items) {
        const auto* record = std::get_if<syntax::Record>(&item.node);
        if (record == nullptr) continue;
        for (const syntax::Field& field : record->fields) {
          if (is_wanted(item, field)) add_field(field, SymbolKind::Field);
        }
      }
    }
  }

  // The checker finishes what stands before the dot, and then makes the member, or an error in its place.
  TypeRef type_before_dot() const {
    if (program_ == nullptr) return nullptr;
    TypeRef type = nullptr;
    for (const kir::Expr& expr : program_->expressions) {
      if (expr.span.file != word_.file) continue;
      if (expr.span.end == word_.begin - 1) type = expr.type;
      if (type != nullptr && expr.span.end >= word_.end) break;
    }
    return type;
  }

  void add_members() {
    TypeRef type = type_before_dot();
    if (type == nullptr) {
      const std::string_view base = sources_.text(word_at(analysis_, word_.begin - 1));
      if (cat(base, '.') == libdevice_prefix) add_builtins(libdevice_prefix);
      const std::span<const kir::Builtin> rows = kir::find_builtin(base);
      if (rows.empty() || rows[0].signature != "xyz") return;
      for (const std::string_view axis : {"x", "y", "z"})
        found_.push_back({axis, SymbolKind::Field, cat(base, '.', axis, ": i64"), std::string(rows[0].doc)});
      return;
    }
    if (type->is(kir::TypeKind::Array)) {
      for (const auto& [name, description] : array_members)
        found_.push_back({name, SymbolKind::Field, cat(type->name, '.', name), std::string(description)});
      type = type->element;
    }
    for (const kir::TypeMember& member : type->members) {
      const size_t before = found_.size();
      // A record's names are views of its declaration's text.
      add_record_fields([&](const syntax::Item& /*item*/, const syntax::Field& field) {
        return field.name.text.data() == member.name.data();
      });
      if (found_.size() == before && !member.name.empty())
        found_.push_back({member.name, SymbolKind::Field, cat(member.name, ": ", member.type->name)});
    }
  }

  const Analysis& analysis_;
  const SourceMap& sources_;
  const kir::Program* program_;
  Span word_;
  std::vector<Symbol> found_;
};

}  // namespace

Span word_at(const Analysis& analysis, uint32_t offset) {
  const std::string_view text = analysis.text();
  Span word{analysis.file().id, offset, offset};
  while (word.begin > 0 && is_name_character(text[word.begin - 1])) --word.begin;
  while (word.end < text.size() && is_name_character(text[word.end])) ++word.end;
  return word;
}

std::vector<Symbol> symbols_for(const Analysis& analysis, Span word) {
  const auto holds_word = [&](Span span) { return span.begin < word.begin && word.begin < span.end; };
  const auto is_string_around_word = [&](const syntax::Expr& expr) {
    const bool is_quoted = expr.as<syntax::String>() != nullptr || expr.as<syntax::Literal>() != nullptr;
    return is_quoted && holds_word(expr.span);
  };
  if (std::ranges::any_of(analysis.file().comments, holds_word) ||
      std::ranges::any_of(analysis.file().expressions, is_string_around_word) ||
      import_at(analysis, word.begin))
    return {};
  return Finder(analysis, word).run();
}

}  // namespace kirc::editor
