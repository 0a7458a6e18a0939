// Products on the first OpenCL device, by cliffless or CLBlast. A job ends when its queue is empty.
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast.h>

#include <cliffless/cliffless.hpp>
#include <memory>
#include <sstream>

#include "job.hpp"
#include "types.hpp"

namespace {

struct Device {
  cl_device_id id = nullptr;
  cl_context context;
  cl_command_queue queue;

  Device() {
    cl_platform_id platform = nullptr;
    clGetPlatformIDs(1, &platform, nullptr);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &id, nullptr);
    context = clCreateContext(nullptr, 1, &id, nullptr, nullptr, nullptr);
    queue = clCreateCommandQueue(context, id, 0, nullptr);
  }
};

Device& device() {
  static Device first;
  return first;
}

using Memory = std::shared_ptr<_cl_mem>;

struct Operands {
  cliffless::DType type;
  Memory a;
  Memory b;
  Memory c;

  explicit Operands(const Product& p) : type(dtype_named(p.type)) {
    const auto copy = [&](void* data, std::int64_t count) {
      return Memory(clCreateBuffer(device().context, CL_MEM_COPY_HOST_PTR,
                                   p.batch * count * size_of(type), data, nullptr),
                    clReleaseMemObject);
    };
    a = copy(p.a, p.m * p.k);
    b = copy(p.b, p.k * p.n);
    c = copy(p.c, p.m * p.n);
  }
};

/// The output of the job that ran last.
Memory last_output;

template <class T>
clblast::StatusCode run_clblast(const Product& p, const Operands& x, cl_mem scratch) {
  using namespace clblast;
  constexpr Layout kRows = Layout::kRowMajor;
  const Transpose b_turn = p.b_transposed != 0 ? Transpose::kYes : Transpose::kNo;
  const std::size_t ldb = p.b_transposed != 0 ? p.k : p.n;
  cl_command_queue* queue = &device().queue;
  if (p.batch > 1) {
    return GemmStridedBatched<T>(kRows, Transpose::kNo, b_turn, p.m, p.n, p.k, 1, x.a.get(), 0, p.k,
                                 p.m * p.k, x.b.get(), 0, ldb, p.k * p.n, 0, x.c.get(), 0, p.n,
                                 p.m * p.n, p.batch, queue);
  }
  if (p.m == 1) {
    return Gemv<T>(kRows, p.b_transposed != 0 ? Transpose::kNo : Transpose::kYes,
                   p.b_transposed != 0 ? p.n : p.k, ldb, 1, x.b.get(), 0, ldb, x.a.get(), 0, 1, 0,
                   x.c.get(), 0, 1, queue);
  }
  return Gemm<T>(kRows, Transpose::kNo, b_turn, p.m, p.n, p.k, 1, x.a.get(), 0, p.k, x.b.get(), 0,
                 ldb, 0, x.c.get(), 0, p.n, queue, nullptr, scratch);
}

}  // namespace

extern "C" void read_output(void* to, std::int64_t bytes) {
  clEnqueueReadBuffer(device().queue, last_output.get(), CL_TRUE, 0, bytes, to, 0, nullptr,
                      nullptr);
}

/// Lines of "KERNEL NAME=VALUE ...". They hold for CLBlast's later calls in this precision.
extern "C" void set_parameters(const char* type, const char* text) {
  std::istringstream lines(text);
  for (std::string line, kernel; std::getline(lines, line);) {
    std::istringstream words(line);
    std::unordered_map<std::string, std::size_t> values;
    words >> kernel;
    for (std::string word; words >> word;)
      values[word.substr(0, word.find('='))] = std::stoul(word.substr(word.find('=') + 1));
    using clblast::Precision;
    const Precision precision = type[0] == 'c' ? Precision::kComplexSingle : Precision::kSingle;
    if (OverrideParameters(device().id, kernel, precision, values) != clblast::StatusCode::kSuccess)
      throw std::runtime_error("CLBlast refuses " + line);
  }
}

/// Null if CLBlast cannot run it with its present parameters.
extern "C" Job* clblast_job(const Product* given) {
  const Product p = *given;
  const Operands x(p);
  // Room for padded copies of all three, which it would otherwise allocate in each call.
  const std::int64_t side = std::max({p.m, p.n, p.k}) + 256;
  const Memory scratch(p.m == 1
                           ? nullptr
                           : clCreateBuffer(device().context, 0, 3 * side * side * size_of(x.type),
                                            nullptr, nullptr),
                       clReleaseMemObject);
  const auto run = [=] {
    const auto status = x.type == cliffless::DType::c64
                            ? run_clblast<std::complex<float>>(p, x, scratch.get())
                            : run_clblast<float>(p, x, scratch.get());
    last_output = x.c;
    return clFinish(device().queue) == CL_SUCCESS && status == clblast::StatusCode::kSuccess;
  };
  return run() ? new Job(run) : nullptr;
}

extern "C" Job* matmul_job(const Product* p) {
  using namespace cliffless;
  const Operands x(*p);
  const auto view = [&](const Memory& memory, std::int64_t rows, std::int64_t cols) {
    return opencl::view(memory.get(), x.type, {p->batch, rows, cols});
  };
  const View b = p->b_transposed != 0 ? view(x.b, p->n, p->k).transposed() : view(x.b, p->k, p->n);
  return new Job([x, a = view(x.a, p->m, p->k), b, c = view(x.c, p->m, p->n)] {
    matmul(a, b, c, {.queue = opencl::queue(device().queue)});
    clFinish(device().queue);
    last_output = x.c;
  });
}
