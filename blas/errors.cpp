// The handlers belong to the program, or to the BLAS behind this one. Defining them here would
// take LAPACK's errors away from them too.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "routines.hpp"

#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] void xerbla_(const char* name, const std::int32_t* position, std::size_t length);
[[gnu::weak]] void xerbla_64_(const char* name, const std::int64_t* position, std::size_t length);
[[gnu::weak]] void cblas_xerbla(std::int32_t position, const char* name, const char* format, ...);
[[gnu::weak]] void cblas_xerbla_64(std::int64_t position, const char* name, const char* format,
                                   ...);
/// If this is set, the reference's handler expects the positions of the transposed call.
[[gnu::weak]] extern int RowMajorStrg;
}
#pragma GCC visibility pop

namespace cliffless::blas {

void report(const Entry& entry, int position) {
  std::string name = entry.name;
  if (entry.cblas) {
    name = "cblas_" + name;
    if (&RowMajorStrg != nullptr) RowMajorStrg = 0;
    if (entry.names.wide && cblas_xerbla_64 != nullptr)
      return cblas_xerbla_64(position, name.c_str(), "");
    if (!entry.names.wide && cblas_xerbla != nullptr)
      return cblas_xerbla(position, name.c_str(), "");
  } else {
    for (char& letter : name)
      letter = static_cast<char>(letter >= 'a' ? letter - 'a' + 'A' : letter);
    name.resize(std::max<std::size_t>(name.size(), 6), ' ');
    const std::int64_t wide = position;
    if (entry.names.wide && xerbla_64_ != nullptr)
      return xerbla_64_(name.c_str(), &wide, name.size());
    if (!entry.names.wide && xerbla_ != nullptr)
      return xerbla_(name.c_str(), &position, name.size());
  }
  std::fprintf(stderr, "cliffless: argument %d of %s%s has an illegal value\n", position,
               entry.cblas ? "cblas_" : "", entry.name);
}

void give_up(const char* routine, const char* cause) {
  std::fprintf(stderr, "cliffless: %s cannot go on: %s\n", routine, cause);
  std::abort();
}

}  // namespace cliffless::blas
