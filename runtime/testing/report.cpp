// Test results for people, and as JUnit XML for CI.
#include <llvm/ADT/StringExtras.h>

#include "compiler/support/source_text.h"
#include "compiler/support/text.h"
#include "kirc/testing.h"

namespace kirc {
namespace {

using Results = std::span<const TestResult>;

int64_t count_of(Results results, TestOutcome outcome) {
  return std::ranges::count(results, outcome, &TestResult::outcome);
}

std::string entry(TestOutcome outcome, const std::string& title, llvm::StringRef message, bool colour) {
  constexpr auto labels = std::to_array<std::string_view>({"passed", "FAILED", "skipped", "recorded"});
  constexpr auto codes = std::to_array<std::string_view>({"32", "1;31", "33", "36"});
  const auto index = static_cast<size_t>(outcome);
  std::string text =
      cat(colour ? cat("\033[", codes[index], 'm', labels[index], "\033[0m") : cat(labels[index]), ' ', title,
          '\n');
  if (message.empty()) return text;
  for (const llvm::StringRef line : llvm::split(message.rtrim('\n'), '\n')) text += cat("  ", line, '\n');
  return text + '\n';
}

std::string title_of(const TestResult& result) { return cat(result.file, ": ", result.name); }

// XML 1.0 has no way to write most control characters, U+FFFE or U+FFFF.
std::string escape(std::string_view raw, bool in_attribute = true) {
  const std::string valid = as_utf8(raw);
  std::string text;
  for (llvm::StringRef rest = valid; !rest.empty();) {
    if (rest.consume_front("\xEF\xBF\xBE") || rest.consume_front("\xEF\xBF\xBF")) {
      text += '?';
      continue;
    }
    const auto c = static_cast<unsigned char>(rest.front());
    rest = rest.drop_front();
    if (c == '\n' && !in_attribute) {
      text += '\n';
    } else if (llvm::StringRef("<>&\"\t\r\n").contains(static_cast<char>(c))) {
      text += cat("&#", int{c}, ';');
    } else {
      text += c < ' ' ? '?' : static_cast<char>(c);
    }
  }
  return text;
}

// Not through printf, whose decimal point follows the host program's locale.
std::string time_attribute(Results results) {
  double seconds = 0;
  for (const TestResult& result : results) seconds += result.seconds;
  const auto milliseconds = static_cast<int64_t>(seconds * 1000);
  return cat("time=\"", milliseconds / 1000, '.', cat(1000 + (milliseconds % 1000)).substr(1), '"');
}

std::string totals(Results results) {
  return cat("tests=\"", results.size(), "\" failures=\"", count_of(results, TestOutcome::Failed),
             R"(" errors="0" skipped=")", count_of(results, TestOutcome::Skipped), "\" ",
             time_attribute(results));
}

std::string test_case(const TestResult& result) {
  const std::string start =
      cat("    <testcase classname=\"", escape(result.file), "\" name=\"", escape(result.name), "\" file=\"",
          escape(result.file), "\" ", time_attribute({&result, 1}));
  const bool failed = result.outcome == TestOutcome::Failed;
  const bool has_reason = failed || result.outcome == TestOutcome::Skipped;
  if (!has_reason && result.message.empty()) return start + "/>\n";
  const std::string_view element = failed ? "failure" : has_reason ? "skipped" : "system-out";
  // A first line that ends in a colon only leads up to the second.
  const auto [first, rest] = llvm::StringRef(result.message).split('\n');
  const std::string summary =
      first.ends_with(':') ? cat(first, ' ', rest.split('\n').first.trim()) : first.str();
  return cat(start, ">\n      <", element, has_reason ? cat(" message=\"", escape(summary), '"') : "", '>',
             escape(result.message, /*in_attribute=*/false), "</", element, ">\n    </testcase>\n");
}

}  // namespace

std::string to_text(Results results, bool colour) {
  // Many tests are skipped for one reason, which is given once.
  std::map<std::string_view, int64_t> skips;
  for (const TestResult& result : results) {
    if (result.outcome == TestOutcome::Skipped) ++skips[result.message];
  }
  std::string text;
  std::string failures;
  for (const TestResult& result : results) {
    std::string title = title_of(result);
    if (result.outcome == TestOutcome::Passed && result.message.empty()) continue;
    if (result.outcome == TestOutcome::Skipped) {
      const int64_t count = std::exchange(skips[result.message], 0);
      if (count == 0) continue;
      if (count > 1) title += cat(", and ", count - 1, " more");
    }
    (result.outcome == TestOutcome::Failed ? failures : text) +=
        entry(result.outcome, title, result.message, colour);
  }
  text += cat(failures, count_of(results, TestOutcome::Passed), " passed, ",
              count_of(results, TestOutcome::Failed), " failed");
  if (const int64_t count = count_of(results, TestOutcome::Skipped)) text += cat(", ", count, " skipped");
  if (const int64_t count = count_of(results, TestOutcome::Recorded)) text += cat(", ", count, " recorded");
  return text + '\n';
}

std::string to_junit(Results results) {
  std::string text =
      cat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"kirc\" ", totals(results), ">\n");
  while (!results.empty()) {
    const auto end =
        std::ranges::find_if(results, [&](const TestResult& next) { return next.file != results[0].file; });
    const Results suite(results.begin(), end);
    text += cat("  <testsuite name=\"", escape(suite[0].file), "\" ", totals(suite), ">\n",
                join(suite, "", test_case), "  </testsuite>\n");
    results = results.subspan(suite.size());
  }
  return text + "</testsuites>\n";
}

}  // namespace kirc
