// The format is described in NumPy's numpy.lib.format.
#include <llvm/ADT/StringExtras.h>

#include <algorithm>

#include "compiler/abi/scalars.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "kirc/arrays.h"

namespace kirc {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr size_t header_alignment = 64;
constexpr size_t max_header_bytes = 1 << 20;
constexpr int max_nesting = 64;
constexpr int64_t max_element_bytes = 1 << 20;

Error bad(std::string message) { return {ErrorKind::Input, std::move(message)}; }
Error damaged() { return bad("its header is damaged"); }

// The Python literals that a header holds. A dictionary's items are its keys and values in turn.
struct Literal {
  enum class Kind : uint8_t { Word, String, Sequence } kind;
  llvm::StringRef text;
  std::vector<Literal> items;
};

Result<Literal> read_literal(llvm::StringRef& rest, int depth) {
  rest = rest.ltrim();
  if (rest.empty() || depth > max_nesting) return damaged();
  const char first = rest.front();
  if (first == '\'' || first == '"') {
    Literal string{Literal::Kind::String};
    std::tie(string.text, rest) = rest.drop_front().split(first);
    return string;
  }
  const size_t bracket = llvm::StringRef("([{").find(first);
  if (bracket == llvm::StringRef::npos) {
    const llvm::StringRef word = rest.take_while(llvm::isAlnum);
    rest = rest.drop_front(word.size());
    return word.empty() ? Result<Literal>(damaged()) : Literal{Literal::Kind::Word, word};
  }
  Literal sequence{Literal::Kind::Sequence};
  for (rest = rest.drop_front().ltrim(); !rest.consume_front(llvm::StringRef(")]}").substr(bracket, 1));
       rest = rest.ltrim().ltrim(",:").ltrim()) {
    sequence.items.push_back(KIRC_TRY(read_literal(rest, depth + 1)));
  }
  return sequence;
}

Result<std::vector<int64_t>> read_shape(const Literal& tuple) {
  if (tuple.kind != Literal::Kind::Sequence) return damaged();
  std::vector<int64_t> shape;
  for (const Literal& extent : tuple.items) {
    if (extent.kind != Literal::Kind::Word || extent.text.rtrim('L').getAsInteger(10, shape.emplace_back()))
      return damaged();
  }
  return shape;
}

struct FileType {
  Type type;
  std::vector<std::pair<int64_t, int64_t>> big_endian;  // the offset and size of each number to turn round
};

Result<FileType> read_scalar_type(llvm::StringRef text) {
  const llvm::StringRef code = text.ltrim("<>|=");
  if (code.starts_with('O')) return bad("it holds pickled Python objects, not numbers");
  const std::optional<Scalar> scalar = abi::find_scalar(&abi::ScalarRow::npy_code, code);
  if (!scalar) return bad(cat("KIR has no type like its ", quote(text)));
  FileType file{Type::of(*scalar)};
  for (int64_t offset = 0; text.starts_with('>') && offset < file.type.size; offset += file.type.alignment) {
    file.big_endian.emplace_back(offset, file.type.alignment);
  }
  return file;
}

Result<FileType> read_type(const Literal& description) {
  if (description.kind != Literal::Kind::Sequence) return read_scalar_type(description.text);
  FileType record{{.kind = Type::Kind::Record}};
  for (const Literal& field : description.items) {
    if (field.items.size() < 2) return damaged();
    uint32_t padding = 0;
    if (field.items[0].text.empty() && field.items[1].text.starts_with("|V") &&
        !field.items[1].text.substr(2).getAsInteger(10, padding)) {
      record.type.size += padding;
      continue;
    }
    const FileType element = KIRC_TRY(read_type(field.items[1]));
    Type type = element.type;
    if (field.items.size() > 2) {
      type = {.kind = Type::Kind::Array,
              .size = type.size,
              .extents = KIRC_TRY(read_shape(field.items[2])),
              .members = {{"", type}}};
      type.name = cat(element.type.name, '[', join(type.extents, ", "), ']');
      for (const int64_t extent : type.extents)
        type.size = std::min(type.size, max_element_bytes) * std::min(extent, max_element_bytes);
    }
    if (record.type.size + type.size >= max_element_bytes) return bad("its records are too large");
    for (int64_t start = 0; start < type.size; start += element.type.size) {
      for (const auto& [offset, size] : element.big_endian)
        record.big_endian.emplace_back(record.type.size + start + offset, size);
    }
    record.type.members.push_back({field.items[0].text.str(), type, record.type.size});
    record.type.size += type.size;
  }
  if (record.type.size == 0) return damaged();
  return record;
}

// NumPy has no vectors: lanes are one more axis.
Type as_numpy_sees(Type type) {
  if (type.kind == Type::Kind::Vector) {
    return {.kind = Type::Kind::Array,
            .name = type.name,
            .size = type.size,
            .extents = {type.lanes},
            .members = {{"", Type::of(type.scalar)}}};
  }
  for (Member& member : type.members) member.type = as_numpy_sees(member.type);
  if (type.kind == Type::Kind::Array && type.element().kind == Type::Kind::Array) {
    type.extents.push_back(type.element().extents[0]);
    type.members = std::vector(type.element().members);
  }
  return type;
}

std::string describe(const Type& type) {
  if (type.kind != Type::Kind::Record) return type.name;
  const auto field = [](const Member& member) {
    return cat(member.name, ": ", describe(member.type), " at ", member.offset);
  };
  return cat("records of ", type.size, " bytes { ", join(type.members, ", ", field), " }");
}

std::string shape_text(const std::vector<int64_t>& shape) {
  return cat('(', join(shape, ", "), shape.size() == 1 ? ",)" : ")");
}

std::string description_text(const Type& type) {
  if (type.kind == Type::Kind::Scalar)
    return cat('\'', type.size == 1 ? '|' : '<', abi::row_of(type.scalar).npy_code, '\'');
  if (type.kind == Type::Kind::Array)
    return cat(description_text(type.element()), ", ", shape_text(type.extents));
  std::vector<std::string> fields;
  int64_t end = 0;
  const auto pad_to = [&](int64_t offset) {
    if (offset > end) fields.push_back(cat("('', '|V", offset - end, "')"));
  };
  for (const Member& member : type.members) {
    pad_to(member.offset);
    fields.push_back(cat("('", member.name, "', ", description_text(member.type), ')'));
    end = member.offset + member.type.size;
  }
  pad_to(type.size);
  return cat('[', join(fields, ", "), ']');
}

// Takes the header off `content`.
Result<std::string> take_header(std::string& content) {
  if (content.starts_with("PK")) return bad("it is an .npz archive; save each array with numpy.save");
  if (content.starts_with("\x80")) return bad("it is a pickle; save the array with numpy.save");
  if (!content.starts_with(magic)) return bad("it is not a .npy file");
  const int version = static_cast<unsigned char>(content[magic.size()]);
  if (content.size() > magic.size() && (version < 1 || version > 3))
    return bad(cat("it has version ", version, "; kirc reads 1 to 3"));
  const size_t start = magic.size() + 2 + (version == 1 ? 2 : 4);
  uint32_t length = 0;
  if (content.size() >= start)
    content.copy(reinterpret_cast<char*>(&length), version == 1 ? 2 : 4, magic.size() + 2);
  if (content.size() < start + length) return bad("it is cut off inside its header");
  if (length > max_header_bytes) return bad("its header is larger than 1 MiB");
  std::string header = content.substr(start, length);
  content.erase(0, start + length);
  return header;
}

// `required` may be null.
Result<HostArray> read_npy(std::string content, const Type* required) {
  const std::string header = KIRC_TRY(take_header(content));
  llvm::StringRef rest = header;
  const Literal dictionary = KIRC_TRY(read_literal(rest, 0));
  const auto entry = [&](llvm::StringRef key) -> Result<Literal> {
    for (size_t at = 0; at + 1 < dictionary.items.size(); at += 2) {
      if (dictionary.items[at].text == key) return dictionary.items[at + 1];
    }
    return damaged();
  };
  const Literal description = KIRC_TRY(entry("descr"));
  const Literal shape = KIRC_TRY(entry("shape"));
  const Literal order = KIRC_TRY(entry("fortran_order"));
  if (order.text != "True" && order.text != "False") return damaged();
  const FileType file = KIRC_TRY(read_type(description));
  HostArray array{file.type, KIRC_TRY(read_shape(shape)), order.text == "True", std::move(content)};

  const Type& element = required != nullptr ? *required : file.type;
  const bool is_vector = element.kind == Type::Kind::Vector;
  const Type wanted = is_vector ? Type::of(element.scalar) : as_numpy_sees(element);
  if (!same_representation(file.type, wanted))
    return bad(cat("it holds ", describe(file.type), ", not ", describe(wanted)));
  int64_t bytes = file.type.size;
  for (const int64_t extent : array.shape) {  // an empty array has strides too
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes)) return damaged();
  }
  if (llvm::is_contained(array.shape, 0)) bytes = 0;
  if (bytes != std::ssize(array.bytes)) {
    return bad(cat(bytes > std::ssize(array.bytes) ? "it is cut off" : "it has data left over",
                   ": the shape ", shape_text(array.shape), " needs ", bytes, " bytes, and it has ",
                   array.bytes.size()));
  }
  for (auto start = array.bytes.begin(); !file.big_endian.empty() && start != array.bytes.end();
       start += file.type.size) {
    for (const auto& [offset, size] : file.big_endian) std::reverse(start + offset, start + offset + size);
  }
  if (is_vector) {
    if (array.shape.empty() || array.shape.back() != element.lanes) {
      return bad(cat("for ", element.name, " its last axis must have extent ", element.lanes,
                     ", and its shape is ", shape_text(array.shape)));
    }
    array = std::move(array).in_order(/*fortran=*/false);
    array.shape.pop_back();
  }
  array.element = element;
  return array;
}

}  // namespace

Result<HostArray> parse_npy(std::string content, const Type& element) {
  return read_npy(std::move(content), &element);
}

Result<HostArray> parse_npy(std::string content) { return read_npy(std::move(content), nullptr); }

std::string to_npy(const HostArray& array) {
  if (array.element.kind == Type::Kind::Vector) {
    HostArray lanes = HostArray(array).in_order(/*fortran=*/false);
    lanes.shape.push_back(array.element.lanes);
    lanes.element = Type::of(array.element.scalar);
    return to_npy(lanes);
  }
  std::string header = cat("{'descr': ", description_text(as_numpy_sees(array.element)),
                           ", 'fortran_order': ", array.is_fortran ? "True" : "False",
                           ", 'shape': ", shape_text(array.shape), ", }");
  const size_t length_bytes = header.size() + header_alignment <= UINT16_MAX ? 2 : 4;
  header.append(header_alignment - 1 - ((magic.size() + 2 + length_bytes + header.size()) % header_alignment),
                ' ');
  header += '\n';
  const auto length = static_cast<uint32_t>(header.size());
  return cat(magic, static_cast<char>(length_bytes / 2), '\0',
             std::string_view(reinterpret_cast<const char*>(&length), length_bytes), header, array.bytes);
}

}  // namespace kirc
