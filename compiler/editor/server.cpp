// The protocol's messages. Each open file is checked as a program of its own, with what it imports.
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/LSP/Transport.h>
#include <llvm/Support/Path.h>

#include <map>

#include "compiler/editor/positions.h"
#include "compiler/editor/symbols.h"
#include "compiler/support/large_stack.h"
#include "compiler/support/source_text.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "kirc/files.h"
#include "kirc/language_server.h"

namespace kirc::editor {
namespace {

namespace json = llvm::json;
namespace lsp = llvm::lsp;
using Reply = lsp::Callback<json::Value>;

// An editor does not know the GPU, and this one has all of KIR.
constexpr std::string_view usual_arch = "sm_90";

// The parameters of every message about a document. LLVM's own types refuse a buffer that has no file.
struct Request {
  std::string uri;
  std::optional<int64_t> version;
  std::optional<std::string> text;
  lsp::Position position;
  std::vector<lsp::TextDocumentContentChangeEvent> changes;
};

// NOLINTNEXTLINE(readability-identifier-naming): LLVM looks for this name
bool fromJSON(const json::Value& value, Request& request, json::Path path) {
  json::ObjectMapper whole(value, path);
  if (!whole) return false;
  const json::Value* named = value.getAsObject()->get("textDocument");
  if (named == nullptr) return path.report("expected a textDocument"), false;
  json::ObjectMapper document(*named, path);
  return document && document.map("uri", request.uri) && document.map("version", request.version) &&
         document.map("text", request.text) && whole.mapOptional("position", request.position) &&
         whole.mapOptional("contentChanges", request.changes);
}

struct Document {
  Source source;  // named by its path
  std::optional<int64_t> version;
};

std::string path_of(const std::string& uri) {
  llvm::Expected<lsp::URIForFile> file = lsp::URIForFile::fromURI(uri);
  if (file) return file->file().str();
  llvm::consumeError(file.takeError());  // a buffer that was never saved goes by its URI
  return uri;
}

json::Value range_of(std::string_view text, size_t begin, size_t end) {
  return lsp::Range(position_of(text, begin), position_of(text, end));
}

json::Value markdown(std::string_view text) {
  return json::Object{{"kind", "markdown"}, {"value", as_utf8(text)}};
}

int completion_kind(SymbolKind kind) {
  using enum lsp::CompletionItemKind;
  constexpr std::array kinds{Variable, Constant, Function, Struct, Field, Keyword};
  return static_cast<int>(kinds.at(static_cast<size_t>(kind)));
}

llvm::Error refusal(lsp::ErrorCode code, const std::string& message) {
  return llvm::make_error<lsp::LSPError>(as_utf8(message), code);
}

class Server {
 public:
  Server(lsp::JSONTransport& transport, Target target, std::vector<std::string> import_folders)
      : transport_(transport),
        handler_(transport),
        target_(target),
        import_folders_(std::move(import_folders)) {
    handler_.method("initialize", this, &Server::initialize);
    handler_.method("shutdown", this, &Server::shut_down);
    handler_.notification("textDocument/didOpen", this, &Server::open);
    handler_.notification("textDocument/didChange", this, &Server::change);
    handler_.notification("textDocument/didClose", this, &Server::close);
    handler_.notification("textDocument/didSave", this, &Server::check_all);
    handler_.notification("workspace/didChangeWatchedFiles", this, &Server::check_all);
    handler_.method("textDocument/hover", this, &Server::answer<&Server::hover>);
    handler_.method("textDocument/definition", this, &Server::answer<&Server::definition>);
    handler_.method("textDocument/completion", this, &Server::answer<&Server::completion>);
    handler_.method("textDocument/formatting", this, &Server::answer<&Server::formatting>);
  }
  Server(const Server&) = delete;
  ~Server() {
    if (!copies_folder_.empty()) std::ignore = llvm::sys::fs::remove_directories(copies_folder_);
  }

  Status run() {
    // Its only failure is the end of the input, which is an exit too.
    llvm::consumeError(transport_.run(handler_));
    return is_shut_down_ ? Status()
                         : Error(ErrorKind::Input, "the editor left before it asked the server to shut down");
  }

 private:
  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): handlers are members
  void initialize(const lsp::NoParams& /*unused*/, Reply reply) {
    const json::Object sync{{"openClose", true},
                            {"change", static_cast<int>(lsp::TextDocumentSyncKind::Incremental)},
                            {"save", true}};
    json::Object capabilities{{"positionEncoding", "utf-16"},
                              {"textDocumentSync", json::Object(sync)},
                              {"hoverProvider", true},
                              {"definitionProvider", true},
                              {"completionProvider", json::Object{{"triggerCharacters", json::Array{"."}}}},
                              {"documentFormattingProvider", true}};
    reply(json::Object{{"capabilities", std::move(capabilities)},
                       {"serverInfo", json::Object{{"name", "kirc"}, {"version", std::string(version())}}}});
  }

  void shut_down(const lsp::NoParams& /*unused*/, Reply reply) {
    is_shut_down_ = true;
    reply(nullptr);
  }

  void open(const Request& request) {
    documents_[request.uri] = {{path_of(request.uri), request.text.value_or("")}, request.version};
    check_all({});
  }

  void change(const Request& request) {
    const auto found = documents_.find(request.uri);
    if (found == documents_.end()) return lsp::Logger::error("{0} is not open", request.uri);
    std::string& text = found->second.source.text;
    for (const lsp::TextDocumentContentChangeEvent& edit : request.changes) {
      const size_t begin = edit.range ? offset_of(text, edit.range->start) : 0;
      const size_t end = edit.range ? offset_of(text, edit.range->end) : text.size();
      text.replace(begin, std::max(begin, end) - begin, edit.text);
    }
    found->second.version = request.version;
    check_all({});
  }

  void close(const Request& request) {
    documents_.erase(request.uri);
    transport_.notify("textDocument/publishDiagnostics",
                      json::Object{{"uri", request.uri}, {"diagnostics", json::Array()}});
    check_all({});
  }

  // A change to one may break any that imports it.
  void check_all(const lsp::NoParams& /*unused*/) {
    for (const auto& [uri, document] : documents_) {
      json::Object report{{"uri", uri}, {"diagnostics", diagnose(document.source)}};
      if (document.version) report["version"] = *document.version;
      transport_.notify("textDocument/publishDiagnostics", std::move(report));
    }
  }

  Result<std::unique_ptr<Analysis>> analyse(const Source& source) const {
    CompileOptions options{.import_folders = import_folders_, .imports = {source}};
    for (const auto& [uri, document] : documents_) options.imports.push_back(document.source);
    return editor::analyse(source, options, target_);
  }

  json::Array diagnose(const Source& source) {
    // A copy of a built-in file may use what a user's file cannot.
    if (!copies_folder_.empty() && llvm::StringRef(source.name).starts_with(copies_folder_)) return {};
    const Result<std::unique_ptr<Analysis>> analysis = analyse(source);
    const std::vector<Diagnostic>& all = analysis ? (*analysis)->diagnostics : analysis.error().diagnostics;
    const auto is_no_note = [](const Diagnostic& one) { return one.severity != Severity::Note; };
    json::Array reports;
    for (auto first = all.begin(); first != all.end();) {
      const auto last = std::find_if(first + 1, all.end(), is_no_note);
      if (std::optional<json::Object> one =
              report({first, last}, source.name, analysis ? analysis->get() : nullptr))
        reports.push_back(*std::move(one));
      first = last;
    }
    return reports;
  }

  // A diagnostic with its notes. An error in another file is shown at its first note in this one, or else at
  // the import.
  std::optional<json::Object> report(std::span<const Diagnostic> group, const std::string& path,
                                     const Analysis* analysis) {
    const Diagnostic& head = group.front();
    const auto here = std::ranges::find(group, path, &Diagnostic::file);
    if (here == group.end() && head.severity != Severity::Error) return std::nullopt;
    std::string message = head.file == path || head.file.empty()
                              ? head.message
                              : cat(head.file, ':', head.line, ": ", head.message);
    json::Value range = lsp::Range();
    if (const std::optional<Span> entry =
            analysis != nullptr ? import_of(*analysis, head.file) : std::nullopt)
      range = range_of(analysis->text(), entry->begin, entry->end);
    json::Array related;
    for (auto one = group.begin(); one != group.end(); ++one) {
      std::optional<json::Object> place = analysis != nullptr ? location(*analysis, *one) : std::nullopt;
      if (place && one == here) range = *place->get("range");
      if (one == group.begin() && one == here) continue;
      if (place) {
        related.push_back(json::Object{{"location", *std::move(place)}, {"message", as_utf8(one->message)}});
      } else if (one != group.begin()) {
        message += '\n' + one->message;
      }
    }
    const auto severity =
        head.severity == Severity::Error ? lsp::DiagnosticSeverity::Error : lsp::DiagnosticSeverity::Warning;
    return json::Object{{"range", std::move(range)},
                        {"severity", static_cast<int>(severity)},
                        {"source", "kirc"},
                        {"message", as_utf8(message)},
                        {"relatedInformation", std::move(related)}};
  }

  std::optional<json::Object> location(const Analysis& analysis, const Diagnostic& diagnostic) {
    for (FileId file = 0; file < analysis.sources.size(); ++file) {
      if (analysis.sources.name(file) != diagnostic.file) continue;
      const std::string_view text = analysis.sources.text(file);
      const size_t begin =
          after_characters(text, offset_of(text, {diagnostic.line - 1, 0}), diagnostic.column - 1);
      const size_t end = after_characters(text, begin, diagnostic.length);
      return location(analysis, Span{file, static_cast<uint32_t>(begin), static_cast<uint32_t>(end)});
    }
    return std::nullopt;
  }

  std::optional<json::Object> location(const Analysis& analysis, Span span) {
    const std::string_view text = analysis.sources.text(span.file);
    const Result<std::string> uri = uri_of(std::string(analysis.sources.name(span.file)), text);
    if (uri) return json::Object{{"uri", *uri}, {"range", range_of(text, span.begin, span.end)}};
    lsp::Logger::error("{0}", uri.error().text());
    return std::nullopt;
  }

  // An editor opens only files, so it gets a copy of a source that is built in.
  Result<std::string> uri_of(const std::string& name, std::string_view text) {
    for (const auto& [uri, document] : documents_) {
      if (document.source.name == name) return uri;
    }
    llvm::SmallString<256> path(name);
    if (!llvm::sys::path::is_absolute(path)) {
      if (copies_folder_.empty() && llvm::sys::fs::createUniqueDirectory("kirc-library", copies_folder_))
        return Error(ErrorKind::Environment,
                     cat("cannot make a temporary folder for a copy of ", quote(name)));
      path = copies_folder_;
      llvm::sys::path::append(path, llvm::sys::path::filename(name));
      KIRC_CHECK(write_file(path.str().str(), text));
    }
    llvm::Expected<lsp::URIForFile> file = lsp::URIForFile::fromFile(path);
    if (!file) return Error(ErrorKind::Input, llvm::toString(file.takeError()));
    return file->uri().str();
  }

  template <Result<json::Value> (Server::*handle)(const Source&, lsp::Position)>
  void answer(const Request& request, Reply reply) {
    const auto found = documents_.find(request.uri);
    if (found == documents_.end())
      return reply(refusal(lsp::ErrorCode::InvalidParams, request.uri + " is not open"));
    Result<json::Value> result = (this->*handle)(found->second.source, request.position);
    if (!result) return reply(refusal(lsp::ErrorCode::RequestFailed, result.error().text()));
    reply(*std::move(result));
  }

  static std::optional<Symbol> symbol_of(const Analysis& analysis, Span word) {
    const std::vector<Symbol> symbols = symbols_for(analysis, word);
    const auto found = std::ranges::find(symbols, analysis.sources.text(word), &Symbol::name);
    if (found == symbols.end() || found->kind == SymbolKind::Keyword) return std::nullopt;
    return *found;
  }

  Result<json::Value> hover(const Source& source, lsp::Position position) {
    const std::unique_ptr<Analysis> analysis = KIRC_TRY(analyse(source));
    const Span word = word_at(*analysis, offset_of(analysis->text(), position));
    const std::optional<Symbol> symbol = symbol_of(*analysis, word);
    if (!symbol) return json::Value(nullptr);
    return json::Value(json::Object{
        {"contents", markdown(cat("```kir\n", symbol->declaration, "\n```\n", symbol->description))},
        {"range", range_of(analysis->text(), word.begin, word.end)}});
  }

  Result<json::Value> definition(const Source& source, lsp::Position position) {
    const std::unique_ptr<Analysis> analysis = KIRC_TRY(analyse(source));
    const uint32_t offset = offset_of(analysis->text(), position);
    std::optional<Span> place;
    if (const std::optional<FileId> file = import_at(*analysis, offset)) place = Span{*file};
    if (const std::optional<Symbol> symbol = symbol_of(*analysis, word_at(*analysis, offset)))
      place = symbol->place;
    std::optional<json::Object> found = place ? location(*analysis, *place) : std::nullopt;
    return found ? json::Value(*std::move(found)) : json::Value(nullptr);
  }

  // The editor narrows the list to what was typed.
  Result<json::Value> completion(const Source& source, lsp::Position position) {
    Source whole = source;  // with a name at the cursor, so that `p.` parses
    whole.text.insert(offset_of(whole.text, position), "__");
    const std::unique_ptr<Analysis> analysis = KIRC_TRY(analyse(whole));
    const Span word = word_at(*analysis, offset_of(analysis->text(), position));
    json::Array items;
    for (const Symbol& symbol : symbols_for(*analysis, word)) {
      if (symbol.name == analysis->sources.text(word)) continue;
      items.push_back(json::Object{{"label", std::string(symbol.name)},
                                   {"kind", completion_kind(symbol.kind)},
                                   {"detail", as_utf8(symbol.declaration)},
                                   {"documentation", markdown(symbol.description)}});
    }
    return json::Value(std::move(items));
  }

  // Text that does not parse is left alone, and its diagnostics say why.
  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): handlers are members
  Result<json::Value> formatting(const Source& source, lsp::Position /*unused*/) {
    const Result<std::string> formatted = format(source);
    if (!formatted && formatted.error().kind != ErrorKind::Input) return formatted.error();
    if (!formatted || *formatted == KIRC_TRY(decode_text(source))) return json::Value(json::Array());
    return json::Value(json::Array{
        json::Object{{"range", range_of(source.text, 0, source.text.size())}, {"newText", *formatted}}});
  }

  lsp::JSONTransport& transport_;
  lsp::MessageHandler handler_;
  Target target_;
  std::vector<std::string> import_folders_;
  std::map<std::string, Document> documents_;  // by URI
  llvm::SmallString<256> copies_folder_;
  bool is_shut_down_ = false;
};

}  // namespace
}  // namespace kirc::editor

kirc::Status kirc::serve_editor(std::FILE* input, int output, const CompileOptions& options) {
  const Target target = KIRC_TRY(find_target(options.arch.empty() ? editor::usual_arch : options.arch));
  std::vector<std::string> folders;
  for (const std::string& folder : options.import_folders) {
    llvm::SmallString<256> path;
    if (const std::error_code failure = llvm::sys::fs::real_path(folder, path))
      return Error(ErrorKind::Option, cat("cannot use the folder ", quote(folder), ": ", failure.message()));
    folders.emplace_back(path.str());
  }
  return on_large_stack([&]() -> Status {
    llvm::raw_fd_ostream stream(output, /*shouldClose=*/false);
    llvm::lsp::JSONTransport transport(input, stream);
    Status status = editor::Server(transport, target, folders).run();
    if (const std::error_code failure = stream.error())
      status = Error(ErrorKind::Environment, "cannot write to the editor: " + failure.message());
    stream.clear_error();
    return status;
  });
}
