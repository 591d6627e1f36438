// Building messages.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "kirc/types.h"

namespace kirc {

// Joins strings, characters and integers.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  [[maybe_unused]] auto append = [&]<class Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part> && !std::is_same_v<Part, char>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

template <class Range, class Show>
std::string join(const Range& items, std::string_view separator, Show show) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += show(item);
    first = false;
  }
  return text;
}

template <class Range>
std::string join(const Range& items, std::string_view separator) {
  return join(items, separator, [](const auto& item) { return cat(item); });
}

inline std::string quote(std::string_view text) { return cat('\'', text, '\''); }

// "1 axis", "2 axes". The plural defaults to the singular with an s.
KIRC_API std::string counted(int64_t count, std::string_view singular, std::string_view plural = {});

// "(1, 2, 3)"
KIRC_API std::string to_text(const Dim3& value);

// "; did you mean 'x'?" for the candidate nearest to `name`, or nothing when none is near.
KIRC_API std::string did_you_mean(std::string_view name, std::span<const std::string_view> candidates);

template <class Range, class Name>
std::string did_you_mean(std::string_view name, const Range& items, Name name_of_item) {
  std::vector<std::string_view> candidates;
  candidates.reserve(std::size(items));
  for (const auto& item : items) candidates.emplace_back(name_of_item(item));
  return did_you_mean(name, candidates);
}

}  // namespace kirc
