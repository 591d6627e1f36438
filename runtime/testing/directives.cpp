#include "runtime/testing/directives.h"

#include <llvm/ADT/StringExtras.h>

#include "compiler/ptx/lexer.h"
#include "compiler/support/text.h"

namespace kirc::regression {
namespace {

using llvm::StringRef;
using Spelling = std::pair<std::string_view, Keyword>;

constexpr auto spellings = std::to_array<Spelling>({
    {"COMPILE", Keyword::Compile},   {"RUN", Keyword::Run},
    {"OPTIONS", Keyword::Options},   {"ARCH", Keyword::Arch},
    {"BACKEND", Keyword::Backend},   {"MATRIX", Keyword::Matrix},
    {"BASELINE", Keyword::Baseline}, {"BUDGET", Keyword::Budget},
    {"ERROR", Keyword::Error},       {"UNSUITED", Keyword::Unsuited},
    {"OUTPUT", Keyword::Output},     {"EXPECT", Keyword::Expect},
    {"CHECK", Keyword::Check},       {"CHECK-NEXT", Keyword::Check},
    {"CHECK-SAME", Keyword::Check},  {"CHECK-NOT", Keyword::Check},
    {"CHECK-DAG", Keyword::Check},   {"CHECK-LABEL", Keyword::Check},
    {"CHECK-EMPTY", Keyword::Check}, {"CHECK-NEVER", Keyword::CheckNever},
});

// Words in capitals that start ordinary comments.
constexpr auto remarks = std::to_array<StringRef>({"TODO", "NOTE", "FIXME", "XXX", "HACK", "WARNING", "COM"});

std::optional<Keyword> find_keyword(StringRef word) {
  const bool is_literal = word.consume_back("{LITERAL}");
  if (unsigned count = 0; word.consume_front("CHECK-COUNT-"))
    return !word.getAsInteger(10, count) && count > 0 ? std::optional(Keyword::Check) : std::nullopt;
  const auto* const found = std::ranges::find(spellings, std::string_view(word), &Spelling::first);
  if (found == spellings.end() || (is_literal && !word.starts_with("CHECK"))) return std::nullopt;
  return found->second;
}

// Where the comment starts, outside any string.
size_t find_comment(StringRef line, StringRef marker) {
  bool in_string = false;
  for (size_t at = 0; at < line.size(); ++at) {
    if (!in_string && line.drop_front(at).starts_with(marker)) return at;
    if (line[at] == '"') in_string = !in_string;
    if (in_string && line[at] == '\\') ++at;
  }
  return StringRef::npos;
}

struct Doubt {
  std::string message;
  bool is_certain;  // or else it is a mistake only in a file that has directives
};

// About a comment whose first word is no directive. `rest` follows the word.
std::optional<Doubt> doubt(StringRef word, StringRef rest) {
  if (find_keyword(word)) return Doubt{cat(quote(word), " needs a colon straight after it"), true};
  const bool in_capitals = word == word.upper();
  const bool has_colon = rest.starts_with(':') || rest.starts_with("\xEF\xBC\x9A");  // or a full-width one
  if (!has_colon || word.size() < 3 || !llvm::isAlpha(word[0]) || llvm::is_contained(remarks, word))
    return std::nullopt;
  // A word with a capital may start a sentence, even these three.
  const bool is_miscased =
      find_keyword(word.upper()) && !llvm::is_contained({"Run", "Output", "Error"}, word);
  if (!in_capitals && word != word.lower() && !word.starts_with("CHECK") && !is_miscased) return std::nullopt;
  const std::string nearly = did_you_mean(word, spellings, [](const Spelling& known) { return known.first; });
  const bool is_certain = word.starts_with("CHECK") || (in_capitals && !nearly.empty());
  if (!is_certain && !in_capitals && !is_miscased && nearly.empty()) return std::nullopt;
  return Doubt{cat("unknown directive ", quote(word), nearly), is_certain};
}

}  // namespace

Result<std::vector<Directive>> read_directives(const Source& source) {
  std::vector<Directive> directives;
  const StringRef name = source.name;
  if (name.ends_with_insensitive(".bc")) return directives;
  const StringRef marker = name.ends_with_insensitive(".ll") ? ";" : ptx::is_ptx(source) ? "//" : "#";
  std::vector<Diagnostic> problems;
  bool is_certain = false;
  StringRef text = source.text;
  text.consume_front("\xEF\xBB\xBF");
  if (text.contains('\r') && !text.contains('\n'))
    return Error(ErrorKind::Input,
                 cat("the lines of ", quote(source.name), " end in CR alone; save it with LF or CRLF"));
  int number = 0;
  for (StringRef line : llvm::split(text, '\n')) {
    ++number;
    line.consume_back("\r");
    const size_t start = find_comment(line, marker);
    if (start == StringRef::npos) continue;
    StringRef rest = line.drop_front(start).ltrim(marker).ltrim();
    while (rest.consume_front("\xC2\xA0")) rest = rest.ltrim();  // a no-break space
    const StringRef word =
        rest.take_while([](char c) { return llvm::isAlnum(c) || StringRef("-_{}").contains(c); });
    rest = rest.drop_front(word.size());
    Directive directive{.word = word, .source_line = line, .line = number};
    if (const std::optional<Keyword> keyword = find_keyword(word); keyword && rest.consume_front(":")) {
      rest.consume_front(" ");
      directive.keyword = *keyword;
      directive.text = (*keyword == Keyword::Output ? rest.rtrim() : rest.trim());
      directive.follows_code = !line.take_front(start).trim().empty();
      directives.push_back(directive);
    } else if (std::optional<Doubt> found = doubt(word, rest)) {
      problems.push_back(at(source, directive, std::move(found->message)));
      is_certain |= found->is_certain;
    }
  }
  if (problems.empty() || (directives.empty() && !is_certain)) return directives;
  return Error(ErrorKind::Input, std::move(problems))
      .note(cat("the directives are ",
                join(spellings, ", ", [](const Spelling& known) { return known.first; }),
                " and CHECK-COUNT-n"));
}

Diagnostic at(const Source& source, const Directive& directive, std::string message) {
  return {.message = std::move(message),
          .file = source.name,
          .line = directive.line,
          .column = static_cast<int>(directive.word.data() - directive.source_line.data()) + 1,
          .length = static_cast<int>(directive.word.size()),
          .source_line = std::string(directive.source_line)};
}

Error at(const Source& source, const Directive& directive, Error error) {
  error.diagnostics[0] = at(source, directive, std::move(error.diagnostics[0].message));
  return error;
}

}  // namespace kirc::regression
