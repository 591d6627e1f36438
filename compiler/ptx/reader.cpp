#include "compiler/ptx/reader.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>

#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc::ptx {
namespace {

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, text) != choices.end();
}

bool starts_declaration(const Token& token) {
  return token.kind == TokenKind::Modifier && is_one_of(token.text, {".reg", ".param", ".local", ".shared",
                                                                     ".global", ".const", ".tex", ".extern"});
}

int depth_change(const Token& token) {
  if (token.kind != TokenKind::Punctuation) return 0;
  const char c = token.text[0];
  return static_cast<int>(c == '(' || c == '[' || c == '{') -
         static_cast<int>(c == ')' || c == ']' || c == '}');
}

class Reader {
 public:
  Reader(const Source& source, Module& module)
      : source_(source), module_(module), at_(module.tokens.data()) {}

  Status read() {
    if (at_->text != ".version") return error(*at_, "this is not PTX, which starts with .version");
    while (at_->kind != TokenKind::End) KIRC_CHECK(module_item());
    if (module_.target.empty()) return error(module_.tokens[0], "the PTX has no .target");
    // Names are looked up last, because a label or a function can be used before it is declared.
    for (Function& function : module_.functions) {
      for (const Statement& statement : function.body) resolve(statement.tokens, statement.scope);
    }
    // A lookup may add a symbol.
    for (size_t done = 0; done != module_.symbols.size();) resolve(module_.symbols[done++].declarator, 0);
    return {};
  }

 private:
  using Key = std::pair<int, llvm::StringRef>;  // a scope and a name

  Error error(const Token& token, std::string message) const {
    return error_at(source_, token.text, std::move(message));
  }

  Error expected(std::string_view what) const {
    if (at_->kind == TokenKind::End)
      return error(*at_, cat("expected ", what, ", but the file is cut off here"));
    return error(*at_, cat("expected ", what, ", found ", quote(at_->text)));
  }

  bool accept(std::string_view text) {
    if (at_->text != text) return false;
    ++at_;
    return true;
  }

  void skip_line() {
    for (++at_; !at_->starts_line;) ++at_;
  }

  // The tokens before the first `end` outside brackets, which is passed too.
  Result<Tokens> until(std::string_view end) {
    Token* const first = at_;
    for (int depth = 0; depth > 0 || at_->text != end; ++at_) {
      depth += depth_change(*at_);
      if (depth < 0 || at_->kind == TokenKind::End) return expected(quote(end));
    }
    return Tokens(first, at_++);
  }

  Status module_item() {
    if (accept(";")) return {};
    if (accept(".version") || accept(".address_size"))
      return at_->kind == TokenKind::Number ? (++at_, Status()) : expected("a number");
    if (accept(".target")) return target();
    if (at_->text == ".file" || at_->text == "@") return skip_line(), Status();  // @@DWARF
    if (accept(".section")) {
      while (at_->kind != TokenKind::End && !accept("{")) ++at_;
      KIRC_CHECK(until("}"));
      return {};
    }
    if (at_->kind != TokenKind::Modifier) return expected("a directive such as .entry");
    Token* const first = at_;
    while (is_one_of(at_->text, {".visible", ".extern", ".weak", ".common"})) ++at_;
    if (is_one_of(at_->text, {".entry", ".func"})) return function(Tokens(first, at_));
    const bool declares = at_ != first || starts_declaration(*at_);
    at_ = first;
    if (declares) return declare(KIRC_TRY(until(";")), 0);
    for (int depth = 0; at_ == first || depth > 0 || (at_->text != ";" && !at_->starts_line); ++at_) {
      if (at_->kind == TokenKind::End) return expected("a closing bracket");
      depth += depth_change(*at_);
    }
    module_.directives.emplace_back(first, at_);
    return {};
  }

  Status target() {
    do {
      if (at_->kind != TokenKind::Name) return expected("a target such as sm_90");
      if (module_.target.empty() || at_->text.starts_with("sm_")) module_.target = at_->text;
      ++at_;
    } while (accept(","));
    return {};
  }

  Status function(Tokens linkage) {
    Function function{.is_kernel = (at_++)->text == ".entry",
                      .is_exported = contains(linkage, ".visible"),
                      .has_linkage = !linkage.empty()};
    if (accept(".attribute") && accept("(")) KIRC_CHECK(until(")"));
    if (accept("(")) function.results = KIRC_TRY(until(")"));
    if (at_->kind != TokenKind::Name) return expected("the function's name");
    const Token& name = *at_++;
    if (accept("(")) function.parameters = KIRC_TRY(until(")"));
    Token* const attributes = at_;
    while (at_->text != "{" && at_->text != ";") {
      if (at_->kind == TokenKind::End) return expected("'{'");
      if ((at_++)->text == ".pragma") KIRC_CHECK(until(";"));
    }
    function.attributes = Tokens(attributes, at_);
    function.is_defined = (at_++)->text == "{";

    const int scope = open_scope(0);
    for (const Tokens list : {function.results, function.parameters}) {
      for (const Tokens parameter : split_at_commas(list)) KIRC_CHECK(declare(parameter, scope));
    }
    if (function.is_defined) KIRC_CHECK(body(function, open_scope(scope)));

    const auto known = names_.find({0, name.text});
    function.symbol = known != names_.end() ? known->second : add({SymbolKind::Function, name.text}, 0);
    int& place = module_.symbols[function.symbol].function;
    if (place < 0) {
      place = static_cast<int>(module_.functions.size());
      module_.functions.push_back(std::move(function));
    } else if (function.is_defined) {
      if (module_.functions[place].is_defined) return error(name, cat(quote(name.text), " is defined twice"));
      module_.functions[place] = std::move(function);
    }
    return {};
  }

  Status body(Function& function, const int outermost) {
    for (int scope = outermost; scope >= outermost;) {
      if (at_->kind == TokenKind::End) return expected("'}'");
      if (accept(";")) continue;
      if (accept("{")) {
        scope = open_scope(scope);
      } else if (accept("}")) {
        scope = parents_[scope];
      } else if (at_->text == ".loc" || at_->text == ".file") {
        skip_line();
      } else if (at_->kind == TokenKind::Name && at_[1].text == ":") {
        at_->symbol = add({SymbolKind::Label, at_->text}, scope);
        function.body.push_back({StatementKind::Label, scope, Tokens(at_, 1)});
        at_ += 2;
      } else {
        KIRC_CHECK(statement(function, scope));
      }
    }
    return {};
  }

  Status statement(Function& function, int scope) {
    const bool is_directive = at_->kind == TokenKind::Modifier;
    const Token* opcode = at_;
    if (at_->text == "@") {
      opcode += at_[1].text == "!" ? 2 : 1;
      if (opcode->kind == TokenKind::Name) ++opcode;
    }
    if (!is_directive && opcode->kind != TokenKind::Name) {
      at_ += opcode - at_;
      return expected("an instruction");
    }
    const Tokens tokens = KIRC_TRY(until(";"));
    if (starts_declaration(tokens[0])) {
      KIRC_CHECK(declare(tokens, scope));
      if (tokens[0].text != ".param") return {};
    }
    function.body.push_back(
        {is_directive ? StatementKind::Directive : StatementKind::Instruction, scope, tokens});
    return {};
  }

  int open_scope(int parent) {
    parents_.push_back(parent);
    return static_cast<int>(parents_.size() - 1);
  }

  int32_t add(const Symbol& symbol, int scope) {
    module_.symbols.push_back(symbol);
    return names_[{scope, symbol.name}] = static_cast<int32_t>(module_.symbols.size() - 1);
  }

  Status declare(Tokens tokens, int scope) {
    int depth = 0;
    const auto first_name = std::ranges::find_if(tokens, [&](const Token& token) {
      depth += depth_change(token);
      return depth == 0 && token.kind == TokenKind::Name;
    });
    if (first_name == tokens.end()) return error(tokens[0], "this declaration has no name");
    const Tokens type(tokens.begin(), first_name);
    const SymbolKind kind = contains(type, ".reg")     ? SymbolKind::Register
                            : contains(type, ".param") ? SymbolKind::Parameter
                                                       : SymbolKind::Variable;
    for (const Tokens declarator : split_at_commas(tokens.subspan(type.size()))) {
      Token& name = declarator[0];
      if (name.kind != TokenKind::Name) return error(name, cat("expected a name, found ", quote(name.text)));
      if (declarator.size() > 1 && declarator[1].text == "<") {
        ranges_[{scope, name.text}] = {kind, name.text, type};
      } else {
        name.symbol = add({kind, name.text, type, declarator}, scope);
      }
    }
    return {};
  }

  // `%r<100>` declares %r0 to %r99. Each becomes a symbol when it is first used.
  int32_t find_in_range(llvm::StringRef name, int scope) {
    for (llvm::StringRef stem = name; stem.size() > 1 && llvm::isDigit(stem.back());) {
      stem = stem.drop_back();
      const auto range = ranges_.find({scope, stem});
      if (range != ranges_.end()) return add({range->second.kind, name, range->second.type}, scope);
    }
    return no_symbol;
  }

  int32_t find(llvm::StringRef name, int scope) {
    for (; scope >= 0; scope = parents_[scope]) {
      if (const auto found = names_.find({scope, name}); found != names_.end()) return found->second;
      if (const int32_t symbol = find_in_range(name, scope); symbol != no_symbol) return symbol;
    }
    return no_symbol;
  }

  void resolve(Tokens tokens, int scope) {
    // A variable may have the name of an instruction.
    const Token* const opcode = opcode_of(tokens).data();
    for (Token& token : tokens) {
      if (token.kind == TokenKind::Name && token.symbol == no_symbol && &token != opcode)
        token.symbol = find(token.text, scope);
    }
  }

  const Source& source_;
  Module& module_;
  Token* at_;
  std::vector<int> parents_{-1};  // of each scope; the first is the module's
  llvm::DenseMap<Key, int32_t> names_;
  llvm::DenseMap<Key, Symbol> ranges_;
};

}  // namespace

bool contains(Tokens tokens, std::string_view text) {
  return std::ranges::find(tokens, text, &Token::text) != tokens.end();
}

std::vector<Tokens> split_at_commas(Tokens tokens) {
  std::vector<Tokens> parts;
  int depth = 0;
  size_t start = 0;
  for (size_t at = 0; at <= tokens.size(); ++at) {
    if (at < tokens.size()) depth += depth_change(tokens[at]);
    if (at < tokens.size() && (depth > 0 || tokens[at].text != ",")) continue;
    if (at > start) parts.push_back(tokens.subspan(start, at - start));
    start = at + 1;
  }
  return parts;
}

Tokens opcode_of(Tokens instruction) {
  if (instruction.empty()) return {};
  const size_t start = instruction[0].text != "@" ? 0 : instruction[1].text == "!" ? 3 : 2;
  size_t end = start + 1;
  while (end < instruction.size() && instruction[end].kind == TokenKind::Modifier) ++end;
  return instruction.subspan(start, end - start);
}

Result<Module> read_module(const Source& source) {
  Module module;
  module.tokens = KIRC_TRY(tokenise(source));
  KIRC_CHECK(Reader(source, module).read());
  return module;
}

}  // namespace kirc::ptx
