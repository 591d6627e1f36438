// Compile options by name: as text, and as they are stored.
#include "kirc/options.h"

#include <charconv>

#include "compiler/support/text.h"
#include "runtime/jit/archive.h"

namespace kirc {
namespace {

// It names every field, so an option that is added stops the build until the cache's key covers it.
void for_each_option(jit::Is<CompileOptions> auto& options, auto visit) {
  auto& [arch, backend, opt_level, fastmath, flush_subnormals, approximate_division, approximate_sqrt,
         fuse_multiply_add, lineinfo, debug, bounds_check, remarks, max_registers, min_ptx_version, defines,
         link, signatures, toolkit, assume, tiers, variant_of, tuning] = options;
  auto& [libdevice, libnvvm, ptxas] = toolkit;
  visit("arch", arch);
  visit("backend", backend);
  visit("opt_level", opt_level);
  visit("fastmath", fastmath);
  visit("flush_subnormals", flush_subnormals);
  visit("approximate_division", approximate_division);
  visit("approximate_sqrt", approximate_sqrt);
  visit("fuse_multiply_add", fuse_multiply_add);
  visit("lineinfo", lineinfo);
  visit("debug", debug);
  visit("bounds_check", bounds_check);
  visit("remarks", remarks);
  visit("max_registers", max_registers);
  visit("min_ptx_version", min_ptx_version);
  visit("defines", defines);
  visit("link", link);
  visit("signatures", signatures);
  visit("libdevice", libdevice);
  visit("libnvvm", libnvvm);
  visit("ptxas", ptxas);
  visit("assume", assume);
  visit("tiers", tiers);
  visit("variant_of", variant_of);
  visit("tuning", tuning);
}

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

}  // namespace

Status set_option(CompileOptions& options, std::string_view name, std::string_view value) {
  std::vector<std::string_view> names;
  std::optional<std::string_view> wanted;
  for_each_option(options, [&](std::string_view known, auto& field) {
    if constexpr (requires { parse(value, field); }) {
      names.push_back(known);
      if (known == name) wanted = parse(value, field);
    }
  });
  if (!wanted) {
    return Error(ErrorKind::Option, cat("unknown option ", quote(name), did_you_mean(name, names)))
        .note("the options are " + join(names, ", "));
  }
  if (wanted->empty()) return {};
  return Error(ErrorKind::Option, cat("the option ", quote(name), " is ", *wanted, ", not ", quote(value)));
}

namespace jit {

NamedOptions to_named_options(const CompileOptions& options) {
  NamedOptions named;
  for_each_option(options, [&](const char* name, const auto& value) { named[name] = encode(value); });
  const CompileOptions defaults;
  for_each_option(defaults, [&](const char* name, const auto& value) {
    if (named[name] == encode(value)) named.erase(name);
  });
  return named;
}

std::optional<CompileOptions> from_named_options(const NamedOptions& named) {
  CompileOptions options;
  size_t understood = 0;
  for_each_option(options, [&](const char* name, auto& value) {
    if (const auto found = named.find(name); found != named.end() && decode(found->second, value))
      ++understood;
  });
  return understood == named.size() ? std::optional(options) : std::nullopt;
}

}  // namespace jit
}  // namespace kirc
