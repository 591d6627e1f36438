#include "kirc/named_arguments.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <numeric>

#include "compiler/abi/scalars.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "kirc/files.h"
#include "kirc/flags.h"

namespace kirc {
namespace {

Error bad(std::string message) { return {ErrorKind::Input, std::move(message)}; }

// The members of `(a, b)`.
std::vector<std::string_view> split_tuple(std::string_view text) {
  std::vector<std::string_view> members;
  if (!text.starts_with('(') || !text.ends_with(')')) return members;
  int depth = 0;
  for (size_t at = 1, start = 1; at < text.size(); ++at) {
    if (text[at] == ' ' && at == start) ++start;
    if (depth == 0 && (text[at] == ',' || at + 1 == text.size()) && at > start)
      members.push_back(text.substr(start, at - start));
    if (depth == 0 && text[at] == ',') start = at + 1;
    depth += static_cast<int>(text[at] == '(' || text[at] == '[') -
             static_cast<int>(text[at] == ')' || text[at] == ']');
  }
  return members;
}

// The integers of `text`, such as 32,16 or 1024x1536.
std::optional<std::vector<int64_t>> parse_extents(std::string_view text, char separator) {
  std::vector<int64_t> extents;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data();; ++at) {
    const auto [stop, error] = std::from_chars(at, end, extents.emplace_back());
    if (error != std::errc() || extents.back() < 0 || (stop != end && *stop != separator))
      return std::nullopt;
    if (stop == end) return extents;
    at = stop;
  }
}

constexpr std::string_view zeros_prefix = "zeros:";

Result<std::vector<int64_t>> parse_shape(std::string_view zeros) {
  const auto shape = parse_extents(zeros.substr(zeros_prefix.size()), 'x');
  if (!shape) return bad("a shape is written as in zeros:1024x1536");
  return *shape;
}

// An array without its bytes. A device gives zeroed memory, and may have more of it than the host.
Result<HostArray> form_of_zeros(std::string_view text, const Type& array) {
  return HostArray{array.element(), KIRC_TRY(parse_shape(text)), array.layout == Layout::Fortran};
}

std::string spelling_of(const Type& type) { return type.is_pointer ? "pointer" : type.name; }

bool names_file(std::string_view text) {
  return llvm::StringRef(text).ends_with_insensitive(".npy") ||
         llvm::StringRef(text).ends_with_insensitive(".npz") || text.find('/') != std::string_view::npos;
}

Result<size_t> bytes_of(const HostArray& form) {
  int64_t bytes = form.element.size;
  for (const int64_t extent : form.shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) return bad("that shape does not fit in any memory");
  }
  return static_cast<size_t>(bytes);
}

ArrayArgument view_of(const HostArray& form, const Buffer& buffer) {
  return {form.element, buffer.data(), form.shape, form.strides()};
}

}  // namespace

Result<Dim3> parse_dim3(const std::string& text, std::string_view option) {
  std::optional<std::vector<int64_t>> extents = parse_extents(text, ',');
  if (!extents || extents->size() > 3)
    return Error(ErrorKind::Option, cat(option, " takes X, X,Y or X,Y,Z, not ", quote(text)));
  extents->resize(3, 1);
  return Dim3{(*extents)[0], (*extents)[1], (*extents)[2]};
}

Result<HostArray> NamedArguments::read_value(std::string_view text, const Type& element, int rank) const {
  if (text.starts_with(zeros_prefix)) return HostArray::zeros(element, KIRC_TRY(parse_shape(text)));
  if (names_file(text)) {
    std::string content = KIRC_TRY(read_file(std::filesystem::path(folder_) / text));
    return parse_npy(std::move(content), element);
  }
  if (rank > 0 && !text.starts_with('['))
    return bad("an array is a .npy file, zeros:SHAPE, or a list such as [1,2,3]");
  return parse_array(text, element, rank);
}

// A pointer does not say what it points to, so the value must.
Result<HostArray> NamedArguments::read_pointed_at(std::string_view text) const {
  if (names_file(text)) return parse_npy(KIRC_TRY(read_file(std::filesystem::path(folder_) / text)));
  for (const abi::ScalarRow& row : abi::scalars) {
    const Type element = Type::of(row.scalar);
    if (!text.starts_with(element.name + ':')) continue;
    const std::string_view values = text.substr(element.name.size() + 1);
    if (values.starts_with(zeros_prefix)) return HostArray{element, KIRC_TRY(parse_shape(values))};
    const std::string_view opening = values.substr(0, values.find_first_not_of("[ "));
    return parse_array(values, element, static_cast<int>(std::ranges::count(opening, '[')));
  }
  return bad("a pointer takes a .npy file, or an array with its type, such as f32:zeros:1000 or i32:[1,2,3]");
}

Result<Argument> NamedArguments::upload(Device& device, const std::string& name, const HostArray& value) {
  const std::shared_ptr<Buffer> buffer = KIRC_TRY(device.allocate(KIRC_TRY(bytes_of(value))));
  KIRC_CHECK(buffer->write(std::as_bytes(std::span(value.bytes))));
  memory_[name] = {{value.element, value.shape, value.is_fortran}, buffer};
  return Argument(view_of(value, *buffer));
}

Result<Argument> NamedArguments::make(Device& device, const std::string& name, const Type& type,
                                      std::string_view text) {
  if (type.kind == Type::Kind::Tuple) {
    const std::vector<std::string_view> members = split_tuple(text);
    if (members.size() != type.members.size())
      return bad(cat("expected ", counted(std::ssize(type.members), "value"), " in parentheses"));
    TupleArgument tuple;
    for (const std::string_view member : members) {
      tuple.push_back(
          KIRC_TRY(make(device, cat(name, '[', tuple.size(), ']'), type.members[tuple.size()].type, member)));
    }
    return Argument(std::move(tuple));
  }
  if (text.starts_with('@')) {
    const auto other = memory_.find(text.substr(1));
    if (other == memory_.end()) return bad(cat("there is no other array ", quote(text.substr(1))));
    const Memory& same = memory_[name] = other->second;
    return Argument(view_of(same.form, *same.buffer));
  }
  if (type.is_pointer && (names_file(text) || text.find_first_of(":[") != std::string_view::npos))
    return upload(device, name, KIRC_TRY(read_pointed_at(text)).in_order(/*fortran=*/false));
  const bool is_array = type.kind == Type::Kind::Array;
  HostArray value = is_array && text.starts_with(zeros_prefix)
                        ? KIRC_TRY(form_of_zeros(text, type))
                        : KIRC_TRY(read_value(text, is_array ? type.element() : type, type.rank));
  if (std::ssize(value.shape) != type.rank)
    return bad(cat("it has ", counted(std::ssize(value.shape), "axis", "axes"), ", not ", type.rank));
  if (!is_array && type.kind != Type::Kind::Record) {
    ValueArgument argument{type};
    if (value.bytes.size() > argument.bytes.size()) return bad("a matrix fragment cannot be an argument");
    std::memcpy(argument.bytes.data(), value.bytes.data(), value.bytes.size());
    return Argument(std::move(argument));
  }
  if (type.layout != Layout::Any) value = std::move(value).in_order(type.layout == Layout::Fortran);
  return upload(device, name, value);
}

bool NamedArguments::has_all_named_in(std::string_view text) const {
  if (text.starts_with('@')) return memory_.contains(text.substr(1));
  return std::ranges::all_of(split_tuple(text),
                             [&](std::string_view member) { return has_all_named_in(member); });
}

Result<NamedArguments> NamedArguments::bind(Device& device, const KernelInfo& kernel,
                                            const std::vector<std::string>& words,
                                            const std::string& folder) {
  const auto& parameters = kernel.parameters;
  const std::string signature =
      cat("the kernel is ", kernel.name, '(',
          join(parameters, ", ",
               [](const Parameter& known) { return known.name + ": " + spelling_of(known.type); }),
          ')');
  std::map<std::string, std::string> texts;
  for (const std::string& word : words) {
    const auto [name, text] = KIRC_TRY(parse_assignment(word, "an argument"));
    if (std::ranges::count(parameters, name, &Parameter::name) == 0) {
      const auto name_of = [](const Parameter& known) { return std::string_view(known.name); };
      return bad(cat("there is no parameter ", quote(name), did_you_mean(name, parameters, name_of)))
          .note(signature);
    }
    if (!texts.emplace(name, text).second) return bad(cat(quote(name), " is given twice"));
  }
  std::vector<std::string> missing;
  for (const Parameter& parameter : parameters) {
    if (!texts.contains(parameter.name)) missing.push_back(quote(parameter.name));
  }
  if (!missing.empty()) return bad(cat("no value is given for ", join(missing, ", "))).note(signature);

  NamedArguments arguments;
  arguments.folder_ = folder;
  arguments.list_.resize(parameters.size());
  // An argument that names another waits for it. Last come those that wait in vain, for their errors.
  std::vector<size_t> waiting(parameters.size());
  std::iota(waiting.begin(), waiting.end(), 0);
  while (!waiting.empty()) {
    auto next = std::ranges::find_if(
        waiting, [&](size_t at) { return arguments.has_all_named_in(texts[parameters[at].name]); });
    if (next == waiting.end()) next = waiting.begin();
    const Parameter& parameter = parameters[*next];
    const std::string& text = texts[parameter.name];
    Result<Argument> argument = arguments.make(device, parameter.name, parameter.type, text);
    if (!argument) {
      constexpr size_t shown = 200;
      Error error = argument.error();
      error.diagnostics[0].message.insert(0, cat("cannot use ", quote(text.substr(0, shown)), " for ",
                                                 parameter.name, ": ", spelling_of(parameter.type), ": "));
      return error;
    }
    arguments.list_[*next] = *std::move(argument);
    waiting.erase(next);
  }
  return arguments;
}

Result<HostArray> NamedArguments::describe(const std::string& name) const {
  if (const auto found = memory_.find(name); found != memory_.end()) return found->second.form;
  return bad(cat("the kernel has no array ", quote(name), did_you_mean(name, memory_, [](const auto& entry) {
                   return std::string_view(entry.first);
                 })));
}

Result<HostArray> NamedArguments::fetch(const std::string& name) const {
  HostArray array = KIRC_TRY(describe(name));
  const Buffer& buffer = *memory_.at(name).buffer;
  array.bytes.resize(buffer.size());
  KIRC_CHECK(buffer.read(std::as_writable_bytes(std::span(array.bytes))));
  return array;
}

}  // namespace kirc
