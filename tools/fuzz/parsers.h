// What must hold for any input to each of kirc's own parsers. kirc_fuzz and the property tests both check it.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kirc::fuzz {

struct Parser {
  std::string_view name;
  std::string_view extension;  // of the files that serve as its seeds
  // Whether the bytes were accepted. It throws std::logic_error when a property does not hold.
  bool (*check)(const std::string& bytes);
};

std::span<const Parser> parsers();

// The files of its kind under tests/ and examples/, sorted. The working folder is the project's root.
std::vector<std::string> seed_files(const Parser& parser);

}  // namespace kirc::fuzz
