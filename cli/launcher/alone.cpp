// The command of a package that was built without CLI11 or fmt.
#include <cliffless/cliffless.hpp>
#include <iostream>

#include "core/text.hpp"
#include "launcher.hpp"

int main(int argc, char** argv) try {
  if (const auto status = cliffless::cli::launch({argv + 1, argv + argc})) return *status;
  if (argc == 2 && std::string_view(argv[1]) == "--version") {
    std::cout << cliffless::version() << '\n';
    return 0;
  }
  cliffless::refuse(
      "this build has only the subcommands run and plug-in. For the others, install CLI11 and fmt "
      "(libcli11-dev and libfmt-dev on Debian), and then the package again with --force-reinstall "
      "--no-cache-dir");
} catch (const std::exception& error) {
  std::cerr << "cliffless: " << cliffless::printable(error.what()) << '\n';
  return 2;
}
