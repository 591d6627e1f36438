#include "compiler/kir/imports.h"

#include <filesystem>
#include <map>

#include "compiler/kir/parser.h"
#include "compiler/support/source_text.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc::kir {
namespace {

namespace fs = std::filesystem;

constexpr size_t max_import_depth = 256;

struct StandardFile {
  std::string_view name;
  std::string_view text;
};

constexpr auto standard_files = std::to_array<StandardFile>({
#include "kir_standard_files.inc"
});

std::string normal(const fs::path& path) { return path.lexically_normal(); }

struct Module {
  std::string name;
  std::unique_ptr<syntax::File> owned;  // until it has its place in the order
  syntax::File* file;
  bool is_visited = false;
};

struct Loader {
  const CompileOptions& options;
  std::span<const Source> given;
  SourceMap& source_map;
  Reporter& reporter;
  const std::string& folder;
  std::deque<Module> modules;
  std::map<std::string, Module*> by_name;
  std::vector<const Module*> importers;  // the chain that is being followed
  ParsedSources parsed;
};

Result<Module*> add_module(Loader& loader, const Source& source) {
  const FileId text = KIRC_TRY(loader.source_map.add(source));
  std::unique_ptr<syntax::File> file = parse_file(loader.source_map, text, loader.reporter);
  syntax::File* pointer = file.get();
  return &loader.modules.emplace_back(Module{source.name, std::move(file), pointer});
}

const Source* find_named(std::span<const Source> sources, const std::string& name) {
  const auto found =
      std::ranges::find_if(sources, [&](const Source& one) { return normal(one.name) == name; });
  return found != sources.end() ? &*found : nullptr;
}

// The module of a source that an import has found. One that was given is not read a second time.
Result<Module*> module_of(Loader& loader, const Source& source, bool is_new_find) {
  Module*& known = loader.by_name[normal(source.name)];
  if (known != nullptr) return known;
  if (is_new_find) loader.parsed.found.push_back(source);
  const auto same = std::ranges::find_if(loader.given, [&](const Source& one) {
    return normal(one.name) == normal(source.name) && one.text == source.text;
  });
  if (same != loader.given.end()) return known = &loader.modules[same - loader.given.begin()];
  return known = KIRC_TRY(add_module(loader, source));
}

Result<Module*> find_standard(Loader& loader, const std::string& path) {
  const auto* found = std::ranges::find(standard_files, path, &StandardFile::name);
  if (found == standard_files.end()) return nullptr;
  Module*& known = loader.by_name[cat('\0', path)];  // no file of the user's has such a name
  if (known == nullptr) known = KIRC_TRY(add_module(loader, {path, std::string(found->text)}));
  known->file->is_standard = true;
  return known;
}

// `options.imports` is searched in full before any folder. So once it holds all that was found, the same
// files are found again on any machine, whatever lies on its disks.
Result<Module*> find_module(Loader& loader, const Module& importer, const std::string& path) {
  if (Module* standard = KIRC_TRY(find_standard(loader, normal(path)))) return standard;
  std::vector<std::string> places{normal(fs::path(importer.name).parent_path() / path)};
  for (const std::string& folder : loader.options.import_folders)
    places.push_back(normal(fs::path(folder) / path));
  std::vector<std::string> names = places;
  names.push_back(normal(path));
  for (const std::string& name : names) {
    if (const Source* held = find_named(loader.options.imports, name)) return module_of(loader, *held, false);
  }
  for (const std::string& place : places) {
    if (const Source* given = find_named(loader.given, place)) return module_of(loader, *given, true);
    if (const auto known = loader.by_name.find(place);
        known != loader.by_name.end() && known->second != nullptr)
      return known->second;
    const fs::path file = fs::path(loader.folder) / place;
    if (std::error_code missing; path.find('\0') == std::string::npos && fs::is_regular_file(file, missing))
      return module_of(loader, {place, KIRC_TRY(read_source_file(file))}, true);
  }
  if (const Source* given = find_named(loader.given, names.back())) return module_of(loader, *given, true);
  const std::string hint =
      path.starts_with("std/")
          ? "; the standard library has " +
                join(standard_files, ", ", [](const auto& one) { return quote(one.name); })
          : "; -I adds a folder to look in";
  return Error(ErrorKind::Input,
               cat("cannot find ", quote(path), ": there is no file ", join(places, " or ", quote), hint));
}

Status check_chain(const Loader& loader, const Module& next) {
  const auto again = std::ranges::find(loader.importers, &next);
  if (again != loader.importers.end()) {
    const std::string chain = join(std::span(again, loader.importers.end()), " imports ",
                                   [](const Module* one) { return quote(one->name); });
    return Error(ErrorKind::Input, cat("the imports form a cycle: ", chain, " imports ", quote(next.name)));
  }
  if (loader.importers.size() < max_import_depth) return {};
  return Error(ErrorKind::Input, cat("imports are nested more than ", max_import_depth, " deep"));
}

// One file may be reached under two names, through a link or through -I. It is known by its content, since a
// package has no disk to ask.
void put_in_order(Loader& loader, Module& module) {
  syntax::File& file = *module.file;
  const auto twin =
      std::ranges::find_if(loader.parsed.files, [&](const std::unique_ptr<syntax::File>& other) {
        return (!file.is_given || !other->is_given) && file.is_standard == other->is_standard &&
               loader.source_map.text(file.id) == loader.source_map.text(other->id) &&
               std::ranges::equal(file.imported, other->imported, {}, &syntax::File::Imported::file,
                                  &syntax::File::Imported::file);
      });
  if (twin == loader.parsed.files.end()) return loader.parsed.files.push_back(std::move(module.owned));
  (*twin)->is_given |= file.is_given;
  module.file = twin->get();
}

void follow_imports(Loader& loader, Module& module) {
  if (std::exchange(module.is_visited, true)) return;
  loader.importers.push_back(&module);
  for (const syntax::Item& item : module.file->items) {
    const auto* import = std::get_if<syntax::Import>(&item.node);
    if (import == nullptr) continue;
    Result<Module*> found = find_module(loader, module, unescape(import->path.text));
    if (const Status status = found ? check_chain(loader, **found) : found.error(); !status) {
      loader.reporter.error(import->path.span, status.error().diagnostics[0].message);
      loader.parsed.lacks_an_import = true;
      continue;
    }
    follow_imports(loader, **found);
    module.file->imported.push_back({(*found)->file, import->path.span});
  }
  loader.importers.pop_back();
  put_in_order(loader, module);
}

}  // namespace

Result<ParsedSources> parse_with_imports(std::span<const Source> sources, const CompileOptions& options,
                                         SourceMap& source_map, Reporter& reporter,
                                         const std::string& folder) {
  Loader loader{options, sources, source_map, reporter, folder};
  for (const Source& source : sources) KIRC_TRY(add_module(loader, source))->file->is_given = true;
  for (size_t at = 0; at < sources.size(); ++at) follow_imports(loader, loader.modules[at]);
  return std::move(loader.parsed);
}

std::string_view standard_file_with(std::string_view function) {
  const std::string start = cat("\nfn ", function, '[');
  const auto* found = std::ranges::find_if(standard_files, [&](const StandardFile& file) {
    return file.text.find(start) != std::string_view::npos;
  });
  return found != standard_files.end() ? found->name : "";
}

}  // namespace kirc::kir
