// Reading flags from text.
#pragma once

#include <algorithm>

#include "kirc/flags.h"

namespace kirc {

struct Word {
  std::string flag;  // empty for a word that is no flag
  std::string value;

  bool operator==(const Word&) const = default;
};

// Whether each known flag takes a value.
using FlagForms = std::map<std::string_view, bool>;

template <class Options>
void add_forms(FlagForms& forms, std::span<const Flag<Options>> flags) {
  for (const Flag<Options>& flag : flags) forms[flag.name] = !flag.value.empty();
}

// Splits at spaces outside quotes and brackets, and pairs each flag with its value.
Result<std::vector<Word>> parse_words(std::string_view text, const FlagForms& forms);

// One spelling for all the ways to write a flag.
std::string to_text(const Word& word);

// Passes over the words that are not among `flags`.
template <class Options>
Status apply_words(Options& options, std::span<const Word> words, std::span<const Flag<Options>> flags) {
  for (const Word& word : words) {
    const auto flag = std::ranges::find(flags, word.flag, &Flag<Options>::name);
    if (flag == flags.end()) continue;
    if (Status status = flag->apply(options, word.value); !status) return status;
  }
  return {};
}

}  // namespace kirc
