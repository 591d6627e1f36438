// The only file that includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <unistd.h>

#include <cstdio>

#include "compiler/support/text.h"
#include "kirc/files.h"
#include "tools/kirc/commands.h"

namespace kirc::command {
namespace {

constexpr int usage_status = 2;

template <class Choice>
CLI::Option* add_choice(CLI::App& app, const std::string& flag, Choice& target,
                        const std::vector<std::string>& names, const std::string& help) {
  // The names are in the order of the enumeration.
  const auto choose = [&target, names](const std::string& name) {
    target = static_cast<Choice>(std::ranges::find(names, name) - names.begin());
  };
  return app.add_option_function<std::string>(flag, choose, help)->check(CLI::IsMember(names))->type_name("");
}

CLI::Option* add_repeated(CLI::App& app, const std::string& flag, std::vector<std::string>& target,
                          const std::string& form, const std::string& help) {
  return app.add_option(flag, target, help)
      ->type_name(form)
      ->expected(1)
      ->allow_extra_args(false)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void add_toolkit_options(CLI::App& app, ToolkitPaths& paths) {
  app.add_option("--libdevice", paths.libdevice, "libdevice, or its folder")->type_name("PATH");
  app.add_option("--libnvvm", paths.libnvvm, "libNVVM, or its folder")->type_name("PATH");
  app.add_option("--ptxas", paths.ptxas, "The assembler, or its folder")->type_name("PATH");
}

void add_compile_options(CLI::App& app, CompileSettings& settings) {
  CompileOptions& options = settings.options;
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.add_option("--arch", options.arch, "The target, or 'native' for this machine's GPU")
      ->type_name("sm_90");
  add_choice(app, "--backend", options.backend, {"nvptx", "nvvm"},
             "What writes the PTX: LLVM (the default) or NVIDIA's libNVVM");
  app.add_option("-O", options.opt_level, "The optimisation level; 3 by default")
      ->check(CLI::Range(0, 3).description(""))
      ->type_name("0..3");
  add_repeated(app, "-D", settings.defines, "NAME=VALUE", "Give a constant another value");
  app.add_flag("--fastmath", options.fastmath,
               "Use the hardware's approximate f32 functions, and flush subnormals");
  app.add_flag_callback(
      "--no-fma", [&] { options.fuse_multiply_add = false; }, "Round every product before it is added");
  app.add_flag("--lineinfo", options.lineinfo, "Record source lines for profilers and sanitizers");
  app.add_flag("--bounds-check", options.bounds_check, "Check every index as the kernel runs");
  app.add_flag("--remarks", options.remarks, "Point out costly code");
  app.add_option("--ptx-version", settings.ptx_version,
                 "The least PTX version, for inline PTX that needs one")
      ->type_name("8.0");
  add_toolkit_options(app, options.toolkit);
}

void add_words(CLI::App& app, const std::string& name, std::vector<std::string>& words,
               const std::string& help) {
  app.add_option(name, words, help)
      ->required()
      ->type_name("")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

// Parses the arguments and then calls `action`.
int dispatch(CLI::App& app, std::span<const std::string> arguments, const std::function<Status()>& action) {
  Status status;
  try {
    std::vector<std::string> reversed(arguments.rbegin(), arguments.rend());
    app.parse(reversed);
    status = action();
  } catch (const CLI::CallForVersion& asked) {
    status = write_file("-", cat(asked.what(), '\n'));
  } catch (const CLI::Success&) {
    status = write_file("-", app.help());
  } catch (const CLI::ParseError& problem) {
    std::string message = problem.what();
    for (const std::string& word : app.remaining()) {
      std::vector<std::string> flags;
      for (const CLI::Option* option : app.get_options()) flags.push_back(option->get_name());
      const std::string flag = word.substr(0, word.find('='));
      if (word.starts_with("-") && word != "--")
        message = cat("unknown option ", quote(flag), did_you_mean(flag, flags, std::identity()));
    }
    status = Error(ErrorKind::Option, message).note(cat("see '", app.get_name(), " --help'"));
  } catch (const std::bad_alloc&) {
    status = Error(ErrorKind::Environment, "out of memory");
  }
  if (status) return 0;
  show(status.error().diagnostics);
  return status.error().kind == ErrorKind::Option ? usage_status : 1;
}

int compile_command(std::span<const std::string> arguments) {
  CLI::App app("Compiles KIR kernels to PTX.", "kirc");
  app.footer(
      "Other commands, each with its own --help:\n"
      "  kirc run       Run a kernel on a GPU or the CPU\n"
      "  kirc fmt       Lay source out in the standard way\n"
      "  kirc doctor    Check this machine's set-up\n"
      "  kirc embed     Compile kernels into a C header\n"
      "  kirc cache     Show or clear the cache\n"
      "  kirc builtins  List the builtins\n\n"
      "Example: kirc saxpy.kir -o saxpy.ptx --arch sm_90");
  CompileSettings settings;
  std::string output = "-";
  Stage stage = Stage::Ptx;
  add_words(app, "FILE", settings.files, "KIR source, or - for standard input; also .ptx and .cubin to link");
  app.add_option("-o,--output", output, "Where the result goes; standard output by default")
      ->type_name("OUT");
  const CLI::Option* emit = add_choice(app, "--emit", stage, {"kir", "llvm", "llvm-opt", "ptx", "cubin"},
                                       "The stage to stop after; ptx by default");
  add_compile_options(app, settings);
  app.set_version_flag("--version", cat("kirc ", version()));
  return dispatch(app, arguments, [&] {
    return compile_files(settings, emit->empty() && output.ends_with(".cubin") ? Stage::Cubin : stage,
                         output);
  });
}

int run_command(std::span<const std::string> arguments) {
  CLI::App app("Runs a kernel on a GPU or the CPU.", "kirc run");
  app.footer(
      "A VALUE is a number, a .npy file, zeros:1024x1536, a list such as [1,2,3], or @NAME for the same "
      "memory as\n"
      "another argument.\n\n"
      "Example: kirc run saxpy.kir --grid 4 --block 256 a=2 x=x.npy y=y.npy out=zeros:1000 --save "
      "out=out.npy");
  CompileSettings compile_settings;
  RunSettings settings;
  std::vector<std::string> words;
  add_words(app, "FILE", words, "The source and any files to link, then NAME=VALUE for each parameter");
  app.add_option("--kernel", settings.kernel, "The kernel, when there are several")->type_name("NAME");
  app.add_option("--grid", settings.grid, "Blocks in the grid")->type_name("X[,Y,Z]")->required();
  app.add_option("--block", settings.block, "Threads in a block; by default the kernel's @block")
      ->type_name("X[,Y,Z]");
  app.add_option("--shared", settings.shared_bytes, "Dynamic shared memory for each block")
      ->type_name("BYTES");
  add_choice(app, "--device", settings.device, {"auto", "cuda", "cpu"},
             "auto, the default, takes a GPU if there is one");
  app.add_flag("--check", settings.check, "Run on the CPU, and report races, bad indices and other faults");
  add_repeated(app, "--save", settings.saves, "NAME=FILE",
               "Write an array to a .npy or .png file afterwards");
  add_repeated(app, "--print", settings.prints, "NAME", "Print an array afterwards");
  add_compile_options(app, compile_settings);
  return dispatch(app, arguments, [&] {
    for (const std::string& word : words) {
      const bool is_value = word.find('=') < word.find_first_of("/.");
      (is_value ? settings.values : compile_settings.files).push_back(word);
    }
    return run_kernel(compile_settings, settings);
  });
}

int format_command(std::span<const std::string> arguments) {
  CLI::App app("Lays KIR out in the standard way, keeping comments.", "kirc fmt");
  app.footer("Example: kirc fmt --write examples/*.kir");
  std::vector<std::string> files;
  FormatMode mode = FormatMode::Print;
  add_words(app, "FILE", files, "KIR source, or - for standard input");
  CLI::Option* write = app.add_flag_callback(
      "-w,--write", [&] { mode = FormatMode::Write; }, "Rewrite the files instead of printing them");
  app.add_flag_callback(
         "--check", [&] { mode = FormatMode::Check; }, "Only fail if a file would change")
      ->excludes(write);
  return dispatch(app, arguments, [&] { return format_files(files, mode); });
}

int doctor_command(std::span<const std::string> arguments) {
  CLI::App app("Checks the driver, the toolkit and each backend, and says how to mend what is wrong.",
               "kirc doctor");
  app.footer("Example: kirc doctor --json");
  ToolkitPaths paths;
  bool as_json = false;
  app.add_flag("--json", as_json, "Print JSON");
  add_toolkit_options(app, paths);
  return dispatch(app, arguments, [&] { return doctor(paths, as_json); });
}

int embed_command(std::span<const std::string> arguments) {
  CLI::App app("Compiles kernels into a header that a C or C++ program loads as a package.", "kirc embed");
  app.footer("Example: kirc embed saxpy.kir -o saxpy_kernels.h --name saxpy_kernels --arch sm_75,sm_90");
  CompileSettings settings;
  std::string output = "-";
  std::string name;
  add_words(app, "FILE", settings.files, "The sources; also .ptx and .cubin to link");
  app.add_option("-o,--output", output, "Where the header goes; standard output by default")
      ->type_name("OUT");
  app.add_option("--name", name, "The array that the header defines")->type_name("NAME")->required();
  add_compile_options(app, settings);
  app.get_option("--arch")
      ->description("The targets to hold PTX for; sm_75 by default")
      ->type_name("sm_75,...");
  return dispatch(app, arguments, [&] { return embed_files(settings, name, output); });
}

int cache_command(std::span<const std::string> arguments) {
  CLI::App app("Shows or clears the cache of compiled code.", "kirc cache");
  app.footer("KIRC_CACHE_DIR moves the cache, and KIRC_CACHE_SIZE caps it.\n\nExample: kirc cache clear");
  std::string action = "show";
  app.add_option("ACTION", action, "show, the default, or clear")
      ->check(CLI::IsMember({"show", "clear"}))
      ->type_name("");
  app.add_flag_callback("--clear", [&] { action = "clear"; }, "The same as clear");
  return dispatch(app, arguments, [&] { return manage_cache(action == "clear"); });
}

int builtins_command(std::span<const std::string> arguments) {
  CLI::App app("Prints the reference page of the builtins, in Markdown.", "kirc builtins");
  app.footer("Example: kirc builtins | grep atomic");
  return dispatch(app, arguments, [] { return write_file("-", builtin_reference()); });
}

}  // namespace

void show(std::span<const Diagnostic> diagnostics) {
  const auto variable = [](const char* name) {
    return std::string_view(std::getenv(name) != nullptr ? std::getenv(name) : "");
  };
  const bool colour =
      ::isatty(STDERR_FILENO) != 0 && variable("NO_COLOR").empty() && variable("TERM") != "dumb";
  for (const Diagnostic& diagnostic : diagnostics) std::fputs(render(diagnostic, colour).c_str(), stderr);
}

Result<std::pair<std::string, std::string>> split_assignment(const std::string& text,
                                                             std::string_view option) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos)
    return Error(ErrorKind::Option, cat(option, " takes NAME=VALUE, not ", quote(text)));
  return std::pair(text.substr(0, equals), text.substr(equals + 1));
}

int run_command_line(const std::vector<std::string>& arguments) {
  using Subcommand = std::pair<std::string_view, int (*)(std::span<const std::string>)>;
  constexpr auto subcommands = std::to_array<Subcommand>({{"run", run_command},
                                                          {"fmt", format_command},
                                                          {"doctor", doctor_command},
                                                          {"embed", embed_command},
                                                          {"cache", cache_command},
                                                          {"builtins", builtins_command}});
  const std::string first = arguments.empty() ? "" : arguments[0];
  for (const auto& [name, command] : subcommands) {
    if (first == name) return command(std::span(arguments).subspan(1));
  }
  const std::string nearly =
      did_you_mean(first, subcommands, [](const Subcommand& known) { return known.first; });
  if (!nearly.empty() && first.find_first_of("-./") == std::string::npos &&
      ::access(first.c_str(), F_OK) != 0) {
    show(Error(ErrorKind::Option, cat("unknown command ", quote(first), nearly)).diagnostics);
    return usage_status;
  }
  return compile_command(arguments);
}

}  // namespace kirc::command
