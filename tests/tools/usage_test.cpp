// What the command says when it is used wrongly.
#include <llvm/ADT/StringExtras.h>

#include "tests/support/helpers.h"

namespace kirc::test {
namespace {

class Usage : public testing::Test {
 protected:
  void expect_all(std::string_view command, int status, const std::string& output) const {
    EXPECT_EQ(run(command, status), output) << command;
  }

  void expect_part(std::string_view command, int status, const std::string& part) const {
    EXPECT_THAT(run(command, status), HasSubstr(part)) << command;
  }

 private:
  // %s is a file with two kernels.
  std::string run(std::string_view command, int status) const {
    const std::string path = scratch_.file("usage.kir");
    must(write_file(
        path, "const N = 1\nkernel scale(x: f32[::1], by: f32) { x[grid.x] *= by }\nkernel other() {}\n"));
    std::vector<std::string> words;
    for (const llvm::StringRef word : llvm::split(command, ' '))
      words.push_back(word == "%s" ? path : word.str());
    const CommandResult result = run_kirc(words);
    EXPECT_EQ(result.status, status) << command;
    return result.output;
  }

  ScratchFolder scratch_ = must(ScratchFolder::create());
};

TEST_F(Usage, OfACompile) {
  expect_all("%s --fastmat", 2,
             "kirc: error: unknown option '--fastmat'; did you mean '--fastmath'?\n"
             "kirc: note: see 'kirc --help'\n");
  expect_part("%s --arch sm_91", 2, "unknown target 'sm_91'");
  expect_part("%s -O4", 2, "-O takes 0 to 3, not '4'");
  expect_part("%s --emit sass", 2, "sass");
  expect_all("%s -D M=2", 1,
             "kirc: error: -D M: no constant of that name is declared at the top of the file\n");
  expect_all("%s -D N=1+", 1,
             "<-D N>:1:3: error: expected a value, found the end of the file\n"
             "    1 | 1+\n"
             "      |   ^\n");
  expect_all("%s -D N", 2,
             "kirc: error: -D takes NAME=VALUE, not 'N'\n"
             "kirc: note: see 'kirc --help'\n");
  expect_all("%s --libdevice /nowhere", 1,
             "kirc: error: --libdevice is '/nowhere', which does not exist\n"
             "kirc: note: correct it, or leave it out so that kirc searches; to get libdevice, run: pip "
             "install nvidia-nvvm\n");
  expect_all("missing.kir", 1, "kirc: error: cannot read 'missing.kir': No such file or directory\n");
  expect_all("doctr", 2, "kirc: error: unknown command 'doctr'; did you mean 'doctor'?\n");
  expect_part("%s --emit kir -D N=2 -DN=2*3", 0, "const N = 2 * 3");
  expect_part("%s --ptx-version 80", 2, "--ptx-version takes a version such as 8.0");
  expect_part("%s --backend llvm", 2, "--backend takes nvptx or nvvm");
}

TEST_F(Usage, OfTuningsAndPasses) {
  expect_part("%s --tuning x9", 2, "there is no tuning 'x9'");
  expect_part("%s --tuning plain,", 2, "there is no tuning ''");
  expect_part("%s --tuning plain", 2, "name one with --variant-of");
  expect_part("%s --tuning plain --variant-of scale -O0", 2, "a tuning is for optimised code");
  expect_part("%s --tuning plain --variant-of scale", 0, ".entry scale");
  expect_part("%s --passes narrow-integer", 2, "did you mean 'narrow-integers'?");
  expect_part("%s --passes sroa --tuning plain", 2, "cannot go with --tuning");
  expect_part("%s --passes sroa --emit ptx", 2, "write LLVM IR");
  expect_part("%s --dump-after batch-divisions", 2, "no pass among 'batch-divisions' ran");
  expect_part("%s --dump-after all", 0, "; after narrow-integers\n");
  // A tuning that does not suit is no misuse of the command.
  expect_part("%s --tuning x2 --variant-of scale", 1, "'x2'");
}

TEST_F(Usage, OfALaunch) {
  expect_part("run %s --block 1", 2, "--grid is required");
  expect_all("run %s --device cpu --grid 1 --block 1", 1,
             "kirc: error: there are several kernels; name one\n"
             "kirc: note: the kernels are scale, other\n");
  expect_all("run %s --device cpu --grid 1 --block 1 --kernel scael", 1,
             "kirc: error: there is no kernel 'scael'; did you mean 'scale'?\n"
             "kirc: note: the kernels are scale, other\n");
  expect_all("run %s --device cpu --grid 1x2 --block 1", 2,
             "kirc: error: --grid takes X, X,Y or X,Y,Z, not '1x2'\n");
  expect_all("run %s --device cpu --grid 0 --block 1 --kernel other", 1,
             "kirc: error: the grid is (0, 1, 1); it must be from (1, 1, 1) to (2147483647, 65535, 65535)\n");
  expect_all("run %s --device cpu --grid 1 --kernel other", 2,
             "kirc: error: --block is required, because 'other' has no @block\n");
  expect_all("run %s --device cuda --check --grid 1 --block 1", 2,
             "kirc: error: --check runs on the CPU device; on a GPU, use --bounds-check\n");
}

TEST_F(Usage, OfArguments) {
  expect_all("run %s --device cpu --grid 1 --block 1 --kernel scale x=[1]", 1,
             "kirc: error: no value is given for 'by'\n"
             "kirc: note: the kernel is scale(x: f32[::1], by: f32)\n");
  expect_all("run %s --device cpu --grid 1 --block 1 --kernel scale x=[1] by=2 bye=3", 1,
             "kirc: error: there is no parameter 'bye'; did you mean 'by'?\n"
             "kirc: note: the kernel is scale(x: f32[::1], by: f32)\n");
  expect_all("run %s --device cpu --grid 1 --block 1 --kernel scale x=3 by=2", 1,
             "kirc: error: cannot use '3' for x: f32[::1]: an array is a .npy file, zeros:SHAPE, or a list "
             "such as [1,2,3]\n");
  expect_all("run %s --device cpu --grid 1 --block 1 --kernel scale x=zeros:2x2 by=2", 1,
             "kirc: error: cannot use 'zeros:2x2' for x: f32[::1]: it has 2 axes, not 1\n");
  expect_all("run %s --device cpu --grid 1 --block 1 --kernel scale x=[1] by=two", 1,
             "kirc: error: cannot use 'two' for by: f32: expected a number for f32, found 'two'\n");
  expect_all("run %s --device cpu --grid 1 --block 1 --kernel scale x=[1] by=2 --save by=by.npy", 1,
             "kirc: error: the kernel has no array 'by'\n");
  expect_all("run %s --device cpu --grid 1 --block 1 --kernel scale x=[1] by=2 --save x=x.png", 1,
             "kirc: error: a picture needs a 2-D array of real numbers, or a u8 array of shape (height, "
             "width, 3 or 4)\n");
  expect_all("run %s --device cpu --grid 1 --block 1 --kernel scale x=[1] by=2 --save x=x.txt", 2,
             "kirc: error: --save writes .npy and .png files, not 'x.txt'\n");
  expect_all("run --print x x=[1,2] --device cpu --grid 1 --block 2 --kernel scale by=-1.5 %s", 0,
             "x = [-1.5, -3]\n");
}

TEST_F(Usage, OfStatsDiffAndTest) {
  expect_part("stats %s --block 2000", 2, "a block has 1 to 1024 threads");
  expect_part("stats %s --block 32,32,2", 2, "a block has 1 to 1024 threads");
  expect_part("stats %s --shared -1", 2, "cannot have -1 bytes");
  expect_part("stats %s --ptxas /nowhere", 1, "--ptxas is '/nowhere', which does not exist");
  expect_part("stats %s --jsno", 2, "did you mean '--json'?");
  expect_part("diff %s", 2, "there is nothing to compare the file with");
  expect_part("diff %s %s %s", 2, "diff takes two files");
  expect_part("diff %s --new=--fastmat", 2, "did you mean '--fastmath'?");
  expect_part("diff %s missing.ptx", 1, "cannot read 'missing.ptx'");
  expect_part("test missing", 1, "cannot read 'missing'");
  expect_part("test README.md", 1, "found no test in 'README.md'");
  expect_part("test %s --timeout 0", 2, "the timeout must be above 0");
  expect_part("test %s --require cuda", 2, "cuda");
}

TEST(Layout, IsReachedInOneGo) {
  EXPECT_EQ(must(format({"a.kir", "const A = 1\n@packed record P { a: u8 }\n"})),
            "const A = 1\n\n@packed\nrecord P { a: u8 }\n");
}

TEST(Layout, KeepsCommentsAndLineBreaks) {
  const std::string formatted = must(format({"untidy.kir", R"(# A heading.


const   A=1;const B : f32[2,2]=[
[1,2],  # first row
      # between rows
[3,4]]
@block( 32 ) kernel k(restrict x:f32[ : , ::1],   # the data
   n:i64)
{  # opening


	let y=if n>0{1}else if n<0 {-1}else{0};var t=(y,)
    if 0<n<=5 and
    not false{x[0,::2]=-1.0e0**2}  # trailing
    else{ outer:while true{break outer} }
    assert(n>0,"positive")
    # last
}
record P{a:i32,b:f32}
)"}));
  for (const char* line : {"# A heading.", "const A = 1", "  [1, 2],  # first row", "  # between rows",
                           "kernel k(restrict x: f32[:, ::1],  # the data", "         n: i64) {  # opening",
                           "  let y = if n > 0 { 1 } else if n < 0 { -1 } else { 0 }", "  var t = (y,)",
                           "      not false { x[0, ::2] = -1.0e0 ** 2 }  # trailing",
                           "  else { outer: while true { break outer } }", "  assert n > 0, \"positive\"",
                           "  # last", "record P { a: i32, b: f32 }"}) {
    EXPECT_THAT(formatted, HasSubstr(line));
  }
}

}  // namespace
}  // namespace kirc::test
