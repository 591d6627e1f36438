// libFuzzer's entry: `kirc_fuzz --parser=NAME [libFuzzer's flags] [FOLDER | FILE]...`.
#include <cstdlib>
#include <functional>
#include <iostream>

#include "compiler/support/text.h"
#include "tools/fuzz/parsers.h"

namespace {

using kirc::fuzz::Parser;

struct Session {
  const Parser* parser = nullptr;
  std::string seeds;
  std::vector<char*> arguments;
};

Session& session() {
  static Session only;
  return only;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  auto& [chosen, seeds, extended] = session();
  extended.assign(*arguments, *arguments + *count);
  for (const char* argument : extended) {
    for (const Parser& parser : kirc::fuzz::parsers()) {
      if (argument == kirc::cat("--parser=", parser.name)) chosen = &parser;
    }
  }
  if (chosen == nullptr) {
    std::cerr << "give --parser=" << kirc::join(kirc::fuzz::parsers(), "|", std::mem_fn(&Parser::name))
              << '\n';
    std::exit(2);
  }
  seeds = "-seed_inputs=" + kirc::join(seed_files(*chosen), ",");
  extended.insert(extended.begin() + 1, seeds.data());
  *count = static_cast<int>(extended.size());
  *arguments = extended.data();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  session().parser->check(std::string(data, size));
  return 0;
}
// NOLINTEND(readability-identifier-naming)
