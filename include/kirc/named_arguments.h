// A kernel's arguments, from the NAME=VALUE words of a command line or a test.
#pragma once

#include <map>

#include "kirc/arrays.h"
#include "kirc/device.h"

namespace kirc {

class KIRC_API NamedArguments {
 public:
  // Files are looked for from `folder`.
  static Result<NamedArguments> bind(Device& device, const KernelInfo& kernel,
                                     const std::vector<std::string>& words, const std::string& folder = {});

  const std::vector<Argument>& list() const { return list_; }
  // An array or record argument, without its bytes.
  Result<HostArray> describe(const std::string& name) const;
  // The same with what the device holds now.
  Result<HostArray> fetch(const std::string& name) const;
  // A value written as an argument's is.
  Result<HostArray> read_value(std::string_view text, const Type& element, int rank) const;

 private:
  struct Memory {
    HostArray form;
    std::shared_ptr<Buffer> buffer;
  };

  bool has_all_named_in(std::string_view text) const;
  Result<Argument> make(Device& device, const std::string& name, const Type& type, std::string_view text);
  Result<HostArray> read_pointed_at(std::string_view text) const;
  Result<Argument> upload(Device& device, const std::string& name, const HostArray& value);

  std::string folder_;
  std::vector<Argument> list_;
  std::map<std::string, Memory, std::less<>> memory_;
};

// X, X,Y or X,Y,Z. `option` names it in the error.
KIRC_API Result<Dim3> parse_dim3(const std::string& text, std::string_view option);

}  // namespace kirc
