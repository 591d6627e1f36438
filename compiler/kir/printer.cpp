#include "compiler/kir/printer.h"

#include <llvm/ADT/StringRef.h>

#include "compiler/support/text.h"

namespace kirc::kir {
namespace {

using namespace syntax;

Span span_of(const Expr* expr) { return expr->span; }
Span span_of(const Stmt* statement) { return statement->span; }
Span span_of(const auto& node) { return node.span; }

class Printer {
 public:
  Printer(const File& file, const SourceMap& sources) : file_(file), sources_(sources) {}

  std::string run() && {
    const Item* previous = nullptr;
    for (const Item& item : file_.items) {
      const bool apart = previous != nullptr && (is_multi_line(previous->span) || is_multi_line(item.span));
      start_line(item.span.begin, apart ? Gap::Blank : Gap::AsWritten);
      print(item);
      previous = &item;
    }
    start_line(sources_.text(file_.id).size(), Gap::AsWritten);
    const llvm::StringRef text = llvm::StringRef(out_).rtrim('\n');
    return text.empty() ? "" : text.str() + '\n';
  }

 private:
  enum class Gap : uint8_t { None, AsWritten, Blank };

  int line_of(uint32_t offset) const { return sources_.line_of(file_.id, offset); }
  bool is_multi_line(Span span) const { return line_of(span.begin) != line_of(span.end); }
  // A value from -D lies in another file, and has no layout to keep.
  bool starts_later(Span span) const {
    return span.file == file_.id && line_of(span.begin) > line_of(printed_to_);
  }
  void printed(Span span) { printed_to_ = span.file == file_.id ? span.end : printed_to_; }

  void break_line(uint32_t next, Gap gap) {
    if (out_.empty()) return;
    const bool blank =
        gap == Gap::Blank || (gap == Gap::AsWritten && line_of(next) > line_of(printed_to_) + 1);
    out_ += blank ? "\n\n" : "\n";
    out_.append(indent_, ' ');
  }

  // Prints the comments before `offset`, each after the code that it followed or on a line of its own.
  // Returns the gap that is still to be left.
  Gap comments_before(uint32_t offset, Gap gap) {
    bool line_has_comment = out_.empty();
    for (; next_comment_ < file_.comments.size() && file_.comments[next_comment_].begin < offset;
         ++next_comment_) {
      const Span comment = file_.comments[next_comment_];
      const llvm::StringRef text = llvm::StringRef(sources_.text(comment)).rtrim(" \t\f");
      const llvm::StringRef before = sources_.text(file_.id).substr(0, comment.begin);
      const bool follows_code = !before.rtrim(" \t\f").ends_with('\n');
      if (follows_code && !line_has_comment) {
        out_ += "  ";
      } else {
        break_line(comment.begin, gap);
        gap = Gap::AsWritten;
      }
      out_ += text;
      line_has_comment = true;
      printed_to_ = std::max(printed_to_, comment.end);
    }
    return gap;
  }

  void start_line(uint32_t offset, Gap gap) {
    break_line(offset, comments_before(offset, gap));
    printed_to_ = offset;
  }

  // A space, or a new line where the source had one.
  void separate(Span next) {
    if (!starts_later(next)) {
      out_ += ' ';
      return;
    }
    indent_ += 4;
    start_line(next.begin, Gap::None);
    indent_ -= 4;
  }

  void close(Span whole, std::string_view bracket, int inner_indent) {
    indent_ += inner_indent;
    comments_before(whole.end, Gap::AsWritten);
    indent_ -= inner_indent;
    break_line(whole.end, Gap::None);
    out_ += bracket;
  }

  // A list that starts on the line after its bracket also ends on a line of its own.
  template <class Items>
  void list(std::string_view open, const Items& items, std::string_view end, Span whole,
            bool trailing_comma = false) {
    out_ += open;
    const bool hangs = !open.empty() && !items.empty() && starts_later(span_of(items.front()));
    const size_t line_start = out_.rfind('\n') + 1;
    const size_t outer = std::exchange(indent_, hangs ? indent_ + 2 : out_.size() - line_start);
    bool first = true;
    for (const auto& item : items) {
      if (!first) out_ += ',';
      if (starts_later(span_of(item))) {
        start_line(span_of(item).begin, Gap::None);
      } else if (!first) {
        out_ += ' ';
      }
      print(item);
      printed(span_of(item));
      first = false;
    }
    indent_ = outer;
    if (hangs || trailing_comma) out_ += ',';
    hangs ? close(whole, end, 2) : void(out_ += end);
    printed(whole);
  }

  void print(const Item& item) {
    print(item.attributes, item.name.span);
    std::visit([&](const auto& node) { print(item, node); }, item.node);
    printed(item.span);
  }

  void print(const std::vector<Attribute>& attributes, Span after) {
    for (size_t at = 0; at < attributes.size(); ++at) {
      const Attribute& attribute = attributes[at];
      out_ += cat('@', attribute.name.text);
      if (!attribute.arguments.empty()) list("(", attribute.arguments, ")", attribute.span);
      printed(attribute.span);
      const Span next = at + 1 < attributes.size() ? attributes[at + 1].span : after;
      on_one_line_ ? void(out_ += ' ') : start_line(next.begin, Gap::None);
    }
  }

  void print(const Item&, const Invalid&) {}

  void print(const Item& item, const Function& function) {
    out_ += cat(function_keywords[static_cast<size_t>(function.kind)], ' ', item.name.text);
    if (!function.generics.empty()) list("[", function.generics, "]", function.generics_span);
    list("(", function.parameters, ")", function.parameters_span);
    annotation(" -> ", function.result);
    if (function.kind != FunctionKind::Extern) print(function.body);
  }

  void print(const Item& item, const KernelInstance& instance) {
    out_ += cat("kernel ", item.name.text);
    assigned(" =", instance.generic);
  }

  void print(const Item&, const Import& import) { out_ += cat("import ", import.path.text); }
  void print(const Item&, const Alias& alias) { print(alias); }
  void print(const Item&, const Assert& assertion) { print(assertion); }

  void print(const Item& item, const Record& record) {
    out_ += cat("record ", item.name.text, ' ');
    if (!is_multi_line(record.fields_span)) {
      printed_to_ = record.fields_span.begin;
      return list("{ ", record.fields, " }", record.fields_span);
    }
    out_ += '{';
    lines(record.fields, record.fields_span);
  }

  void print(const Item& item, const Constant& constant) {
    out_ += cat("const ", item.name.text);
    annotation(": ", constant.type);
    assigned(" =", constant.value);
  }

  void print(const Item& item, const Rules& rules) {
    out_ += "arithmetic";
    printed_to_ = item.span.begin;
    for (const Name& word : rules.words) {
      if (&word != rules.words.data()) out_ += ',';
      separate(word.span);
      out_ += word.text;
      printed(word.span);
    }
  }

  void annotation(std::string_view mark, const std::optional<TypeExpr>& type) {
    if (!type) return;
    out_ += mark;
    print(*type);
  }

  void assigned(std::string_view mark, const Expr* value) {
    out_ += mark;
    separate(value->span);
    print(value);
  }

  void print(const Field& field) {
    out_ += cat(field.is_restrict ? "restrict " : "", field.name.text, ": ");
    print(field.type);
  }

  void print(const GenericParameter& parameter) {
    out_ += parameter.name.text;
    annotation(": ", parameter.type);
  }

  void print(const Alias& alias) {
    out_ += cat("type ", alias.name.text, " = ");
    print(alias.type);
  }

  void print_function_type(const TypeExpr& type) {
    const uint32_t end = type.result.empty() ? type.span.end : type.result[0].span.begin;
    list("fn(", type.members, ")", {type.span.file, type.span.begin, end});
    if (!type.result.empty()) annotation(" -> ", type.result[0]);
  }

  void print(const TypeExpr& type) {
    if (type.is_function) return print_function_type(type);
    out_ += cat(type.is_unaligned ? "unaligned " : "", type.name.text);
    if (!type.related.text.empty()) out_ += cat('.', type.related.text);
    if (type.name.text.empty()) list("(", type.members, ")", type.span, type.members.size() == 1);
    if (type.axes) list("[", *type.axes, "]", type.span);
    printed(type.span);
  }

  void print(const Axis& axis) {
    if (axis.extent != nullptr) return print(axis.extent);
    out_ += axis.unit_stride ? "::1" : ":";
  }

  // One item a line, then the closing brace.
  template <class Items>
  void lines(const Items& items, Span whole) {
    printed_to_ = whole.begin;
    indent_ += 2;
    Gap gap = Gap::None;
    for (const auto& item : items) {
      start_line(span_of(item).begin, std::exchange(gap, Gap::AsWritten));
      print(item);
      printed(span_of(item));
    }
    indent_ -= 2;
    close(whole, "}", 2);
    printed(whole);
  }

  void print(const Block& block) {
    out_ += " {";
    if (is_multi_line(block.span)) return lines(block.statements, block.span);
    printed_to_ = block.span.begin;
    const bool outer = std::exchange(on_one_line_, true);
    for (const Stmt* statement : block.statements) {
      out_ += statement == block.statements.front() ? " " : "; ";
      print(statement);
    }
    on_one_line_ = outer;
    out_ += block.statements.empty() ? "}" : " }";
    printed(block.span);
  }

  void print(const Stmt* statement) {
    std::visit([this](const auto& node) { print(node); }, statement->node);
  }

  void print(const Declare& declare) {
    const bool outer = std::exchange(on_one_line_, true);
    print(declare.attributes, declare.pattern->span);
    on_one_line_ = outer;
    out_ += cat(storage_keywords[static_cast<size_t>(declare.storage)], ' ');
    print(declare.pattern);
    annotation(": ", declare.type);
    if (declare.value != nullptr) assigned(" =", declare.value);
  }

  void print(const Assign& assign) {
    print(assign.target);
    assigned(cat(' ', assign.op ? spelling(*assign.op) : "", '='), assign.value);
  }

  void print(const If& statement) {
    const Arm* previous = nullptr;
    for (const Arm& arm : statement.arms) {
      if (previous != nullptr) {
        const Span next = arm.condition != nullptr ? arm.condition->span : arm.body.span;
        const bool commented =
            next_comment_ < file_.comments.size() && file_.comments[next_comment_].begin < next.begin;
        const bool own_line = commented || (!is_multi_line(previous->body.span) && starts_later(next));
        own_line ? start_line(next.begin, Gap::None) : void(out_ += ' ');
        out_ += arm.condition != nullptr ? "else " : "else";
      }
      if (arm.condition != nullptr) {
        out_ += "if ";
        print(arm.condition);
      }
      print(arm.body);
      previous = &arm;
    }
  }

  void print(const Loop& loop) {
    print(loop.attributes, loop.label.text.empty()
                               ? (loop.pattern != nullptr ? loop.pattern : loop.subject)->span
                               : loop.label.span);
    if (!loop.label.text.empty()) out_ += cat(loop.label.text, ": ");
    out_ += loop.pattern != nullptr ? "for " : "while ";
    if (loop.pattern != nullptr) {
      print(loop.pattern);
      out_ += " in ";
    }
    print(loop.subject);
    print(loop.body);
  }

  void print(const Jump& jump) {
    out_ += cat(jump.is_break ? "break" : "continue", jump.label.text.empty() ? "" : " ", jump.label.text);
  }

  void print(const Return& statement) {
    out_ += statement.value != nullptr ? "return " : "return";
    if (statement.value != nullptr) print(statement.value);
  }

  void print(const Assert& statement) {
    out_ += statement.is_static ? "static_assert " : "assert ";
    print(statement.condition);
    if (statement.message == nullptr) return;
    out_ += ", ";
    print(statement.message);
  }

  void print(const Evaluate& statement) { print(statement.expr); }

  void print(const Expr* expr) {
    if (expr->span.file == file_.id) printed_to_ = expr->span.begin;
    std::visit([&](const auto& node) { print(node, expr->span); }, expr->node);
    printed(expr->span);
  }

  void print(const Invalid&, Span) {}
  void print(const Literal& literal, Span) { out_ += literal.token.text; }
  void print(const Reference& reference, Span) { out_ += reference.name; }
  void print(const List& node, Span span) { list("[", node.elements, "]", span); }

  void print(const String& string, Span) {
    for (const Token& piece : string.pieces) {
      if (&piece != string.pieces.data()) separate(piece.span);
      out_ += piece.text;
      printed(piece.span);
    }
  }

  void print(const Parenthesised& node, Span) {
    out_ += '(';
    print(node.inner);
    out_ += ')';
  }

  void print(const Tuple& tuple, Span span) {
    const bool wrapped = tuple.has_parentheses;
    list(wrapped ? "(" : "", tuple.elements, wrapped ? ")" : "", span, tuple.elements.size() == 1);
  }

  void print(const Unary& node, Span) {
    out_ += cat(spelling(node.op), node.op == UnaryOp::Not ? " " : "");
    print(node.operand);
  }

  void print(const Binary& node, Span) {
    print(node.left);
    assigned(cat(' ', spelling(node.op)), node.right);
  }

  void print(const Comparison& chain, Span) {
    print(chain.operands[0]);
    for (size_t at = 0; at < chain.ops.size(); ++at)
      assigned(cat(' ', spelling(chain.ops[at])), chain.operands[at + 1]);
  }

  void print(const Conditional& node, Span) {
    out_ += "if ";
    print(node.condition);
    out_ += " { ";
    print(node.then);
    out_ += " }";
    separate(node.otherwise->span);
    const bool chained = node.otherwise->as<Conditional>() != nullptr;
    out_ += chained ? "else " : "else { ";
    print(node.otherwise);
    if (!chained) out_ += " }";
  }

  void print(const Call& call, Span span) {
    print(call.callee);
    list("(", call.arguments, ")", span);
  }

  void print(const Named& argument, Span) {
    out_ += cat(argument.name.text, '=');
    print(argument.value);
  }

  void print(const Index& index, Span span) {
    print(index.base);
    list("[", index.subscripts, "]", span);
  }

  void print(const Subscript& subscript) {
    if (subscript.start != nullptr) print(subscript.start);
    if (subscript.is_slice) out_ += ':';
    if (subscript.stop != nullptr) print(subscript.stop);
    if (subscript.step == nullptr) return;
    out_ += ':';
    print(subscript.step);
  }

  void print(const Member& member, Span) {
    print(member.base);
    const auto* number = member.base->as<Literal>();
    out_ += cat(number != nullptr && number->token.kind == TokenKind::Integer ? " ." : ".", member.name.text);
  }

  void print(const Asm& node, Span span) {
    list("asm(", node.arguments, ")",
         node.result ? Span{span.file, span.begin, node.result->span.begin} : span);
    annotation(" -> ", node.result);
  }

  const File& file_;
  const SourceMap& sources_;
  std::string out_;
  size_t indent_ = 0;
  size_t next_comment_ = 0;
  uint32_t printed_to_ = 0;  // the source offset that the output has reached
  bool on_one_line_ = false;
};

}  // namespace

std::string print(const File& file, const SourceMap& sources) { return Printer(file, sources).run(); }

}  // namespace kirc::kir
