#include "compiler/kir/parser_state.h"
#include "compiler/support/text.h"

namespace kirc::kir::syntax {

Block Parser::parse_block() {
  const size_t before_newlines = next_;
  skip_newlines();
  if (!at("{")) next_ = before_newlines;
  Block block{.span = peek().span};
  expect("{", "to open a block");
  const Nested nested(*this, /*skips_newlines=*/false);
  while (!failed_ && !accept("}")) {
    if (accept("\n") || accept(";")) continue;
    if (peek().kind == TokenKind::End || at_item_start() || reporter_.is_full()) {
      // Only the innermost block says so, and no recovery is needed: the next declaration starts here.
      if (std::exchange(unclosed_at_, next_) != next_) {
        reporter_.error(peek().span, peek().kind == TokenKind::End ? "expected '}' before the end of the file"
                                                                   : "expected '}' before this declaration");
        reporter_.note(block.span, "this block is still open");
      }
      ++failures_;
      break;
    }
    const size_t first = next_;
    const Span start = peek().span;
    auto node = parse_statement();
    block.statements.push_back(&file_.statements.emplace_back(Stmt{since(start), std::move(node)}));
    if (unclosed_at_ != next_) expect_statement_end();
    if (failed_) recover(first);
  }
  block.span = since(block.span);
  return block;
}

decltype(Stmt::node) Parser::parse_statement() {
  for (size_t storage = 0; storage < storage_keywords.size(); ++storage) {
    if (at(storage_keywords[storage]) &&
        (peek().kind == TokenKind::Keyword || peek_second().kind == TokenKind::Name)) {
      return parse_declare(static_cast<Storage>(storage));
    }
  }
  if (at("if")) return parse_if();
  if (at("elif") || at("else")) {
    fail(peek().span, at("elif") ? "write 'else if', not 'elif'" : "this 'else' follows no 'if'");
  }
  const bool labelled = peek().kind == TokenKind::Name && peek_second().text == ":";
  if (at("@") || at("for") || at("while") || labelled) {
    std::vector<Attribute> attributes = parse_attributes();
    if ((!at("shared") && !at("local")) || peek_second().kind != TokenKind::Name)
      return parse_loop(std::move(attributes));
    Declare array = parse_declare(at("shared") ? Storage::Shared : Storage::Local);
    array.attributes = std::move(attributes);
    return array;
  }
  if (at("break") || at("continue")) {
    Jump jump{.is_break = take().text == "break"};
    if (peek().kind == TokenKind::Name) jump.label = expect_name("a label");
    return jump;
  }
  if (accept("return")) return Return{at_statement_end() ? nullptr : parse_expression_or_tuple()};
  if (accept("assert")) return parse_assert();
  if (at_static_assert() && accept("static_assert")) return parse_assert(/*is_static=*/true);
  if (at("type") && peek_second().kind == TokenKind::Name) return parse_alias();
  if (at("import") && peek_second().kind == TokenKind::String)
    fail(peek().span, "an import goes at the top level of the file");
  return parse_assignment_or_call();
}

Declare Parser::parse_declare(Storage storage) {
  take();
  if (at("mut") && peek_second().kind == TokenKind::Name)
    fail(peek().span, "a variable that changes is declared with 'var'");
  Declare declare{.storage = storage, .pattern = parse_pattern()};
  const bool is_memory = storage == Storage::Shared || storage == Storage::Local;
  if (storage != Storage::Let && storage != Storage::Var && declare.pattern->as<Reference>() == nullptr) {
    fail(declare.pattern->span, "only 'let' and 'var' declare several names at once");
  }
  if (accept(":")) {
    declare.type = parse_type();
  } else if (is_memory) {
    fail_expected("':' and the array's type");
  }
  if (storage == Storage::Shared) {
    if (at("=")) fail(peek().span, "a shared array has no initial value; assign its elements");
  } else if (at("=") || (storage != Storage::Var && storage != Storage::Local) || !declare.type) {
    expect("=", "and a value");
    skip_newlines();
    declare.value = parse_expression_or_tuple();
  }
  return declare;
}

// Takes an `else`, even from the start of a later line.
bool Parser::accept_else() {
  const size_t before_newlines = next_;
  skip_newlines();
  if (accept("else")) return true;
  next_ = before_newlines;
  return false;
}

If Parser::parse_if() {
  If statement;
  do {
    const Expr* condition = accept("if") ? parse_expression() : nullptr;
    statement.arms.push_back({condition, parse_block()});
  } while (statement.arms.back().condition != nullptr && accept_else());
  return statement;
}

Loop Parser::parse_loop(std::vector<Attribute> attributes) {
  Loop loop{.attributes = std::move(attributes)};
  if (peek().kind == TokenKind::Name && peek_second().text == ":") {
    loop.label = expect_name("a label");
    take();
    skip_newlines();
    if (loop.attributes.empty()) loop.attributes = parse_attributes();
    if (!at("for") && !at("while")) {
      fail(loop.label.span, "only a loop takes a label; a variable is declared with 'let' or 'var'");
    }
  }
  if (accept("for")) {
    const Span start = peek().span;
    if (at("(") && tokens_.size() > next_ + 2 && tokens_[next_ + 2].text != ",") {
      fail(start, "a loop is written 'for i in range(start, stop, step) { ... }'");
    }
    loop.pattern = parse_pattern();
    expect("in", "after the loop's variable");
  } else {
    expect("while", "or 'for', or a shared or local array, after these attributes");
  }
  loop.subject = parse_expression();
  loop.body = parse_block();
  return loop;
}

// The word is also a name, so it starts an assertion only where no variable or call could be meant.
bool Parser::at_static_assert() {
  if (!at("static_assert")) return false;
  const Token& next = peek_second();
  if (next.text != "(")
    return next.kind == TokenKind::Symbol ? next.text == "-" || next.text == "~" : next.text != "\n";
  if (!declares_static_assert_) {
    const auto declares = [](const Token& first, const Token& second) {
      return (first.text == "fn" || first.text == "record") && second.text == "static_assert";
    };
    declares_static_assert_ = std::ranges::adjacent_find(tokens_, declares) != tokens_.end();
  }
  return !*declares_static_assert_;
}

Assert Parser::parse_assert(bool is_static) {
  const Expr* condition = parse_expression();
  if (accept(",")) return {condition, parse_expression(), is_static};
  // `assert(condition, "message")` means what it looks like.
  if (const auto* pair = condition->as<Tuple>(); pair != nullptr && pair->elements.size() == 2) {
    return {pair->elements[0], pair->elements[1], is_static};
  }
  return {condition, nullptr, is_static};
}

decltype(Stmt::node) Parser::parse_assignment_or_call() {
  if (peek().kind == TokenKind::Name && peek_second().kind == TokenKind::Name &&
      tokens_[next_ + 2].text == "=") {
    fail(peek().span, cat("a variable is declared as 'let ", peek_second().text, " = ...' or 'var ",
                          peek_second().text, " = ...'"));
  }
  const Expr* target = parse_expression_or_tuple();
  std::optional<BinaryOp> op;
  if (const std::string_view text = peek().text; text.ends_with('=')) {
    for (size_t row = 0; row < binary_operators.size(); ++row) {
      if (binary_operators[row].text == text.substr(0, text.size() - 1)) op = static_cast<BinaryOp>(row);
    }
  }
  if (failed_ || (!op && !at("="))) return Evaluate{target};
  const Span op_span = take().span;
  skip_newlines();
  return Assign{target, op, op_span, parse_expression_or_tuple()};
}

const Expr* Parser::parse_pattern() {
  const Span start = peek().span;
  std::vector<const Expr*> elements;
  do {
    if (const Span open = peek().span; accept("(")) {
      const Nested nested(*this, /*skips_newlines=*/true);
      const Expr* inner = parse_pattern();
      expect(")", "or ','");
      elements.push_back(make(since(open), Parenthesised{inner}, {inner}));
    } else {
      const Name name = expect_name("a name");
      elements.push_back(make(name.span, Reference{name.text}));
    }
  } while (accept(","));
  return elements.size() == 1 ? elements[0] : make(since(start), Tuple{elements, false}, elements);
}

}  // namespace kirc::kir::syntax
