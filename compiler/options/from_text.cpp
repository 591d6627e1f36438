// Setting the options from text: by name for C and Python, and by flag for the command and for tests.
#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "compiler/options/table.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "compiler/support/words.h"
#include "kirc/options.h"

namespace kirc {
namespace {

using options::Row;
using options::table;

Error misuse(std::string message) { return {ErrorKind::Option, std::move(message)}; }

// Each says what the text should have been, or nothing when it was that.
std::string_view parse(std::string_view text, std::string& value) {
  value = text;
  return {};
}

std::string_view parse(std::string_view text, bool& value) {
  const bool is_true = text == "true" || text == "1";
  if (!is_true && text != "false" && text != "0") return "true or false";
  value = is_true;
  return {};
}

std::string_view parse(std::string_view text, int& value) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return "a whole number";
  value = number;
  return {};
}

std::string_view parse(std::string_view text, Backend& value) {
  if (text != "nvptx" && text != "nvvm") return "nvptx or nvvm";
  value = text == "nvvm" ? Backend::Nvvm : Backend::Nvptx;
  return {};
}

// A list has no one text.
template <class Value>
concept Parsed = requires(Value& value) { parse(std::string_view(), value); };

std::string_view assign(CompileOptions& options, const Row& row, std::string_view text) {
  return options::visit_value(options, row, [&]<class Value>(Value& value) -> std::string_view {
    if constexpr (Parsed<Value>) {
      return parse(text, value);
    } else {
      return "a list";
    }
  });
}

std::vector<std::string_view> settable_names() {
  const CompileOptions any;
  std::vector<std::string_view> names;
  for (const Row& row : table) {
    if (options::visit_value(any, row, []<class Value>(const Value&) { return Parsed<Value>; }))
      names.push_back(row.name);
  }
  return names;
}

Status apply_flag(CompileOptions& options, const Row& row, const std::string& text) {
  if (row.apply_flag != nullptr) return row.apply_flag(options, text);
  if (const auto* field = std::get_if<bool CompileOptions::*>(&row.field)) {
    options.** field = !(CompileOptions().**field);
    return {};
  }
  std::string_view wanted = assign(options, row, text);
  if (const auto* field = std::get_if<int CompileOptions::*>(&row.field);
      field != nullptr && (!wanted.empty() || !row.range.holds(options.**field)))
    wanted = row.range.values;
  return wanted.empty() ? Status() : misuse(cat(row.flag, " takes ", wanted, ", not ", quote(text)));
}

// A Flag holds a plain function, so each row needs one of its own.
template <size_t... At>
std::vector<Flag<CompileOptions>> make_flags(std::index_sequence<At...> /*rows*/) {
  std::vector<Flag<CompileOptions>> flags{
      {table[At].flag, table[At].form, table[At].help, [](CompileOptions& options, const std::string& text) {
         return apply_flag(options, table[At], text);
       }}...};
  std::erase_if(flags, [](const Flag<CompileOptions>& flag) { return flag.name.empty(); });
  flags.push_back(
      {"--nvvm-option", "FLAG", "One of libNVVM's flags, as in --nvvm-option=-ftz=1",
       [](CompileOptions& options, const std::string& flag) { return apply_nvvm_option(options, flag); }});
  return flags;
}

}  // namespace

Status options::add_define(CompileOptions& options, const std::string& assignment) {
  const auto [name, expression] = KIRC_TRY(parse_assignment(assignment, "-D"));
  options.defines[name] = expression;
  return {};
}

Status options::add_import_folder(CompileOptions& options, const std::string& folder) {
  options.import_folders.push_back(folder);
  return {};
}

Status options::add_facts(CompileOptions& options, const std::string& facts) {
  options.assume += cat(options.assume.empty() ? "" : ", ", facts);
  return {};
}

Status options::add_signatures(CompileOptions& options, const std::string& declarations) {
  options.signatures += declarations + '\n';
  return {};
}

Status options::set_ptx_version(CompileOptions& options, const std::string& version) {
  if (version.size() != 3 || version[1] != '.' || std::isdigit(version[0]) == 0 ||
      std::isdigit(version[2]) == 0)
    return misuse(cat("--ptx-version takes a version such as 8.0, not ", quote(version)));
  options.min_ptx_version = ((version[0] - '0') * 10) + (version[2] - '0');
  return {};
}

Status set_option(CompileOptions& options, std::string_view name, std::string_view value) {
  const std::vector<std::string_view> names = settable_names();
  if (std::ranges::count(names, name) == 0) {
    return misuse(cat("unknown option ", quote(name), did_you_mean(name, names)))
        .note("the options are " + join(names, ", "));
  }
  const std::string_view wanted = assign(options, *options::find_row(name), value);
  if (wanted.empty()) return {};
  return misuse(cat("the option ", quote(name), " is ", wanted, ", not ", quote(value)));
}

std::span<const Flag<CompileOptions>> compile_flags() {
  static const auto flags = make_flags(std::make_index_sequence<table.size()>());
  return flags;
}

Status apply_compile_flags(CompileOptions& options, std::string_view text) {
  FlagForms forms;
  add_forms(forms, compile_flags());
  const std::vector<Word> words = KIRC_TRY(parse_words(text, forms));
  for (const Word& word : words) {
    if (word.flag.empty()) return misuse(cat(quote(word.value), " is not a compile option"));
  }
  return apply_words(options, words, compile_flags());
}

}  // namespace kirc
