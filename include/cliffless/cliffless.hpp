// The whole C++ API. Bad arguments throw std::invalid_argument, unreadable files
// std::system_error, malformed files cliffless::FormatError, and devices cliffless::DeviceError.
#pragma once

#include <cliffless/attention.hpp>
#include <cliffless/convert.hpp>
#include <cliffless/cuda.hpp>
#include <cliffless/device.hpp>
#include <cliffless/dtype.hpp>
#include <cliffless/linear.hpp>
#include <cliffless/matmul.hpp>
#include <cliffless/model.hpp>
#include <cliffless/opencl.hpp>
#include <cliffless/options.hpp>
#include <cliffless/quantized.hpp>
#include <cliffless/softmax.hpp>
#include <cliffless/tune.hpp>
#include <cliffless/view.hpp>
