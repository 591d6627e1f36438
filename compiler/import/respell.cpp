#include "compiler/import/respell.h"

#include <llvm/ADT/APFloat.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSwitch.h>
#include <llvm/Support/Error.h>

#include <optional>
#include <vector>

#include "compiler/support/text.h"

namespace kirc::importing {
namespace {

using llvm::APFloat;
using llvm::StringRef;

// A word, a string or a sign; or a bracket with all that it holds.
struct Token {
  std::string before;  // spaces and comments
  std::string text;
  std::vector<Token> inside;  // ends with the closing bracket

  bool is(StringRef word) const { return text == word; }
};
using Tokens = std::vector<Token>;

bool is_in_word(char c) { return llvm::isAlnum(c) || StringRef("_.$-+%@!#").contains(c); }

StringRef take(StringRef& rest, size_t size) {
  return std::exchange(rest, rest.substr(size)).substr(0, size);
}

// The caller has limited the nesting.
Tokens read_tokens(StringRef& rest, bool is_nested) {
  Tokens tokens;
  while (!rest.empty()) {
    Token& token = tokens.emplace_back();
    while (!rest.empty() && (llvm::isSpace(rest[0]) || rest[0] == ';'))
      token.before += take(rest, rest[0] == ';' ? rest.find('\n') : 1);
    token.text = take(rest, rest.take_while(is_in_word).size());
    if (rest.starts_with('"')) token.text += take(rest, std::min(rest.find('"', 1), rest.size()) + 1);
    if (token.text.empty()) token.text = take(rest, 1);
    if (llvm::is_contained({"(", "[", "{", "<"}, token.text)) token.inside = read_tokens(rest, true);
    if (is_nested && llvm::is_contained({")", "]", "}", ">"}, token.text)) break;
  }
  return tokens;
}

std::string to_text(llvm::ArrayRef<Token> tokens) {
  return join(tokens, "",
              [](const Token& token) { return token.before + token.text + to_text(token.inside); });
}

// For a copy, which must add no line.
std::string on_one_line(llvm::ArrayRef<Token> tokens) {
  return join(tokens, " ", [](const Token& token) { return token.text + on_one_line(token.inside); });
}

void clear(Token& token) {
  token.before.append(StringRef(to_text(token.inside)).count('\n'), '\n');
  token.text.clear();
  token.inside.clear();
}

const llvm::fltSemantics* float_type(StringRef word) {
  return llvm::StringSwitch<const llvm::fltSemantics*>(word)
      .Case("half", &APFloat::IEEEhalf())
      .Case("bfloat", &APFloat::BFloat())
      .Case("float", &APFloat::IEEEsingle())
      .Case("double", &APFloat::IEEEdouble())
      .Default(nullptr);
}

// LLVM 23 has f0x3DCCCCCD, 0x1.8p3, +inf, -qnan and +snan(0x1), and it rounds a decimal to its type.
std::optional<APFloat> read_float(StringRef word, const llvm::fltSemantics& type) {
  const unsigned width = APFloat::getSizeInBits(type);
  if (uint64_t bits = 0; word.consume_front("f0x")) {
    if (word.size() * 4 != width || word.getAsInteger(16, bits)) return std::nullopt;
    return APFloat(type, llvm::APInt(width, bits));
  }
  const bool is_negative = word.consume_front("-");
  const bool has_sign = is_negative || word.consume_front("+");
  const bool is_number = !word.empty() && llvm::isDigit(word[0]) && word.contains('.');
  if (has_sign && word == "qnan") return APFloat::getQNaN(type, is_negative);
  if (!is_number && !(has_sign && (word == "inf" || word.contains("nan(")))) return std::nullopt;
  APFloat value(type);
  llvm::Expected<APFloat::opStatus> status = value.convertFromString(word, APFloat::rmNearestTiesToEven);
  if (!status) return llvm::consumeError(status.takeError()), std::nullopt;
  if ((*status & APFloat::opOverflow) != 0) return std::nullopt;
  return is_negative ? -value : value;
}

// LLVM 22 wants a float in the bits of a double. A conversion would make a signalling NaN quiet.
std::string spell_float(const APFloat& value) {
  const llvm::fltSemantics& type = value.getSemantics();
  uint64_t bits = value.bitcastToAPInt().getZExtValue();
  if (APFloat::getSizeInBits(type) == 16)
    return cat(&type == &APFloat::BFloat() ? "0xR" : "0xH", llvm::utohexstr(bits, false, 4));
  if (&type == &APFloat::IEEEsingle() && value.isNaN()) {
    bits = (bits >> 31 << 63) | (uint64_t{0x7FF} << 52) | ((bits & 0x7FFFFF) << 29);
  } else {
    bits = llvm::bit_cast<uint64_t>(value.convertToDouble());
  }
  return "0x" + llvm::utohexstr(bits, false, 16);
}

// A literal is of the float type that was named last.
void respell_floats(Tokens& tokens, const llvm::fltSemantics*& type) {
  for (size_t at = 0; at < tokens.size(); ++at) {
    Token& token = tokens[at];
    const StringRef next = at + 1 < tokens.size() ? StringRef(tokens[at + 1].text) : "";
    if (const llvm::fltSemantics* named = float_type(token.text)) type = named;
    respell_floats(token.inside, type);
    if (type == nullptr || next == ":") continue;  // a label can look like anything
    const bool has_payload = next == "(" && token.text.ends_with("nan");
    const std::string literal = token.text + (has_payload ? to_text(tokens[at + 1]) : "");
    if (const std::optional<APFloat> value = read_float(literal, *type)) {
      token.text = spell_float(*value);
      if (has_payload) clear(tokens[at + 1]);
    }
  }
}

// `parameter` is what precedes an attribute such as byval, which LLVM 7 writes without its type.
std::string pointee_of(llvm::ArrayRef<Token> parameter) {
  while (!parameter.empty() && !parameter.back().is("*")) parameter = parameter.drop_back();
  if (parameter.size() < 2) return {};
  const bool has_space = parameter.size() > 3 && parameter[parameter.size() - 3].is("addrspace");
  return cat('(', on_one_line(parameter.drop_back(has_space ? 3 : 1)), ')');
}

void respell_attributes(Tokens& tokens) {
  size_t start = 0;  // of the parameter
  for (size_t at = 0; at < tokens.size(); ++at) {
    Token& token = tokens[at];
    respell_attributes(token.inside);
    if (token.is(",")) start = at + 1;
    if (at + 1 == tokens.size() || tokens[at + 1].is(":")) continue;
    Token& next = tokens[at + 1];
    if (token.is("flatten") || token.is("nooutline") || token.is("noipa")) {
      token.text = R"("left-out")";  // a group of attributes cannot be empty
    } else if (!next.is("(")) {
      if (token.is("inrange")) clear(token);  // it only allows an optimisation
      if (token.is("byval") || token.is("sret"))
        token.text += pointee_of(llvm::ArrayRef(tokens).slice(start, at - start));
    } else if (token.is("denormal_fpenv")) {
      const std::string modes = on_one_line(next.inside);
      const StringRef for_f32 =
          StringRef(modes).contains("float") ? StringRef(modes).split("float").second : StringRef(modes);
      token.text = for_f32.contains("preservesign")
                       ? R"("denormal-fp-math-f32"="preserve-sign,preserve-sign")"
                       : R"("denormal-fp-math-f32"="ieee,ieee")";
      clear(next);
    } else if (token.is("dead_on_return") ||
               (token.is("memory") &&
                llvm::any_of(next.inside, [](const Token& part) { return part.is("target_mem"); }))) {
      token.text = R"("left-out")";
      clear(next);
    }
  }
}

bool is_among(StringRef word, StringRef words) { return llvm::is_contained(llvm::split(words, ' '), word); }

constexpr StringRef binary_operations =
    "add sub mul udiv sdiv urem srem shl lshr ashr and or xor fadd fsub fmul fdiv frem icmp fcmp";
constexpr StringRef other_operations =
    "trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp ptrtoint inttoptr bitcast addrspacecast fneg "
    "getelementptr select extractvalue insertvalue extractelement insertelement shufflevector";
constexpr StringRef operation_flags =
    "nsw nuw nusw exact inbounds eq ne ugt uge ult ule sgt sge slt sle oeq ogt oge olt ole one ord ueq une "
    "uno";

constexpr StringRef surviving_operations =
    "add sub xor trunc ptrtoint inttoptr bitcast addrspacecast getelementptr extractelement insertelement "
    "shufflevector";

bool is_operation(const Token& token) {
  return is_among(token.text, binary_operations) || is_among(token.text, other_operations);
}

bool has_lost_operation(const Token& token) {
  return (is_operation(token) && !is_among(token.text, surviving_operations)) ||
         llvm::any_of(token.inside, has_lost_operation);
}

// LLVM 22 has lost most constant expressions. In a function, each becomes an instruction at the start.
class Hoister {
 public:
  void run(Tokens& body) {
    hoist_from(body, /*all=*/false);
    const size_t first = body.size() > 2 && body[1].is(":") ? 2 : 0;
    if (!body.empty()) body[first].before.insert(0, instructions_);
  }

 private:
  // An expression differs from an instruction by its brackets. One in an aggregate has to stay a constant.
  void hoist_from(Tokens& tokens, bool all) {
    for (size_t at = 0; at < tokens.size(); ++at) {
      Token& token = tokens[at];
      const bool is_of_phi = token.is("[") && !token.inside.empty() && is_operation(token.inside[0]);
      if (token.is("(") || is_of_phi) hoist_from(token.inside, all);
      if (!is_operation(token)) continue;
      size_t end = at + 1;
      while (end < tokens.size() && is_among(tokens[end].text, operation_flags)) ++end;
      if (end == tokens.size() || !tokens[end].is("(") || tokens[end].inside.size() < 2) continue;
      if (all || has_lost_operation(token) || has_lost_operation(tokens[end]))
        hoist(llvm::MutableArrayRef(tokens).slice(at, end + 1 - at));
    }
  }

  // The operation, its flags and its brackets.
  void hoist(llvm::MutableArrayRef<Token> expression) {
    Tokens& inside = expression.back().inside;
    hoist_from(inside, /*all=*/true);  // so that each operand ends in one token
    Tokens operands;
    std::copy_if(inside.begin(), inside.end() - 1, std::back_inserter(operands),
                 [](const Token& part) { return !part.text.empty(); });
    const auto comma = llvm::find_if(operands, [](const Token& part) { return part.is(","); });
    if (is_among(expression[0].text, binary_operations) && operands.end() - comma > 1)
      operands.erase(comma + 1, operands.end() - 1);  // an instruction names the type once
    const std::string name = cat("%kirc.constant.", count_++);
    instructions_ +=
        cat(' ', name, " = ", on_one_line(expression.drop_back()), ' ', on_one_line(operands), ' ');
    llvm::for_each(expression, clear);
    expression[0].text = name;
  }

  std::string instructions_;
  int count_ = 0;
};

// A function's body is the first braces after its name.
void hoist_constant_expressions(Tokens& module) {
  bool awaits_body = false;
  bool has_name = false;
  for (Token& token : module) {
    if (token.is("define")) awaits_body = true, has_name = false;
    has_name |= token.text.starts_with('@');
    if (!awaits_body || !has_name || !token.is("{")) continue;
    Hoister().run(token.inside);
    awaits_body = false;
  }
}

}  // namespace

std::string respell(std::string_view text) {
  StringRef rest = text;
  Tokens tokens = read_tokens(rest, false);
  const llvm::fltSemantics* type = nullptr;
  respell_floats(tokens, type);
  respell_attributes(tokens);
  hoist_constant_expressions(tokens);
  return to_text(tokens);
}

}  // namespace kirc::importing
