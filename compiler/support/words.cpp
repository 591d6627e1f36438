#include "compiler/support/words.h"

#include <utility>

#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc {
namespace {

Result<std::vector<std::string>> split(std::string_view text) {
  std::vector<std::string> words;
  char open_quote = 0;
  int depth = 0;
  bool in_word = false;
  for (const char c : text) {
    if (open_quote == 0 && depth <= 0 && (c == ' ' || c == '\t')) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (c == open_quote) {
      open_quote = 0;
    } else if (open_quote == 0 && (c == '"' || c == '\'')) {
      open_quote = c;
    } else {
      words.back() += c;
      if (open_quote == 0)
        depth += static_cast<int>(c == '(' || c == '[') - static_cast<int>(c == ')' || c == ']');
    }
  }
  if (open_quote != 0 || depth > 0)
    return Error(ErrorKind::Option,
                 cat("a ", open_quote != 0 ? "quote" : "bracket", " is not closed in ", quote(words.back())));
  return words;
}

}  // namespace

Result<std::vector<Word>> parse_words(std::string_view text, const FlagForms& forms) {
  const std::vector<std::string> texts = KIRC_TRY(split(text));
  std::vector<Word> words;
  for (auto at = texts.begin(); at != texts.end(); ++at) {
    if (!at->starts_with('-')) {
      words.push_back({"", *at});
      continue;
    }
    const bool is_long = at->starts_with("--");
    const std::string flag = at->substr(0, is_long ? at->find('=') : 2);
    const auto form = forms.find(flag);
    if (form == forms.end()) {
      const std::string written = at->substr(0, at->find('='));
      return Error(ErrorKind::Option,
                   cat("unknown option ", quote(written),
                       did_you_mean(written, forms, [](const auto& known) { return known.first; })));
    }
    const bool is_joined = at->size() > flag.size();
    if (is_joined && !form->second) return Error(ErrorKind::Option, cat(flag, " takes no value"));
    if (!is_joined && form->second && ++at == texts.end())
      return Error(ErrorKind::Option, cat(flag, " needs a value"));
    const size_t start = is_joined ? flag.size() + static_cast<size_t>(is_long) : 0;
    words.push_back({flag, form->second ? at->substr(start) : ""});
  }
  return words;
}

std::string to_text(const Word& word) {
  const std::string value = word.value.find(' ') == std::string::npos ? word.value : quote(word.value);
  return cat(word.flag, word.flag.starts_with("--") && !value.empty() ? " " : "", value);
}

Result<std::pair<std::string, std::string>> parse_assignment(const std::string& text,
                                                             std::string_view option) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos)
    return Error(ErrorKind::Option, cat(option, " takes NAME=VALUE, not ", quote(text)));
  return std::pair(text.substr(0, equals), text.substr(equals + 1));
}

}  // namespace kirc
