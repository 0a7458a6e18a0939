// Draws operations, types, shapes, strides, special values, kernels of any target and thread
// counts, and checks every element. CLIFFLESS_TEST_SEEDS=FIRST..END chooses the cases.
#include "attention_support.hpp"
#include "core/dtype.hpp"
#include "plan/table.hpp"
#include "seeds.hpp"

namespace cliffless::test {
namespace {

Index random_size(Dice& dice) { return dice.between(1, dice.among<Index>({2, 9, 20, 20, 50})); }

DType real_type(Dice& dice, bool with_f64 = true) {
  return with_f64 && dice.one_in(4) ? DType::f64
                                    : dice.among({DType::f32, DType::f16, DType::bf16});
}

std::vector<double> special_values(Dice& dice, Index count) {
  std::vector<double> values;
  while (std::ssize(values) < count)
    values.push_back(dice.among<double>(
        {NAN, INFINITY, -INFINITY, 0.0, -0.0, 0x1p-24, -0x1p-130, 0x1p-1060, 9}));
  return values;
}

std::string draw_matmul(Dice& dice) {
  const bool complex = dice.one_in(3);
  const auto type = [&](bool is_output) {
    return complex && (is_output || !dice.one_in(4)) ? dice.among({DType::c64, DType::c128})
                                                     : real_type(dice);
  };
  Dims batch;
  if (dice.one_in(4)) batch.push_back(dice.between(2, 3));
  const Index m = random_size(dice);
  const Index n = random_size(dice);
  const Index k = dice.one_in(20) ? dice.between(200, 600) : random_size(dice);
  std::string word = concat("matmul:", type(true), ':', joined({m, n, k}));
  std::string conjugates;
  if (!batch.empty()) word += concat(":batch=", batch[0]);
  for (const auto& [name, rows, columns] : {std::tuple('a', m, k), {'b', k, n}, {'c', m, n}}) {
    const bool has_own_type = name != 'c' && dice.one_in(3);
    if (has_own_type) word += concat(':', name, '=', type(false));
    if (complex && name != 'c' && !has_own_type && dice.one_in(3)) conjugates += name;
    Dims shape = batch;
    shape.push_back(rows);
    shape.push_back(columns);
    if (dice.one_in(2)) word += concat(":s", name, '=', random_strides(dice, shape));
  }
  return conjugates.empty() ? word : word + ":conj=" + conjugates;
}

std::string draw_linear(Dice& dice) {
  const DType w = dice.one_in(4) ? real_type(dice, false)
                                 : static_cast<DType>(static_cast<Index>(DType::q4_0) +
                                                      dice.between(0, kQuantFormats - 1));
  const Index m = dice.between(1, dice.among<Index>({1, 4, 20}));
  const Index n = dice.between(1, dice.among<Index>({9, 9, 70}));
  const Index k = block_size(w) * dice.between(1, block_size(w) == 1 ? 300 : 512 / block_size(w));
  std::string word = concat("linear:", w, ':', joined({m, n, k}));
  word += concat(":x=", real_type(dice, false));
  word += concat(":y=", real_type(dice, false));
  if (dice.one_in(3)) word += ":sx=" + random_strides(dice, {m, k});
  if (dice.one_in(3)) word += ":sy=" + random_strides(dice, {m, n});
  return word + dice.among({"", ":unpacked"});
}

std::string draw_pass(Dice& dice, bool is_softmax) {
  const auto type = [&] {
    return !is_softmax && dice.one_in(3) ? dice.among({DType::f8_e4m3fn, DType::f8_e5m2})
                                         : real_type(dice);
  };
  Dims shape;
  for (Index rank = dice.among<Index>({1, 2, 2, 3, 6}); shape.size() < rank;)
    shape.push_back(dice.between(1, rank == 1 ? 700 : rank == 2 ? 45 : rank == 3 ? 12 : 3));
  const DType from = type();
  const DType to = type();
  std::string word =
      is_softmax ? concat(dice.among({"", "log_"}), "softmax:", from, ':', joined(shape), ":y=", to)
                 : concat("convert:", from, ':', to, ':', joined(shape));
  word += is_softmax ? concat(":axis=", dice.between(0, shape.size() - 1))
                     : dice.among({"", ":saturate"});
  for (const char* name : {":sx=", ":sy="}) {
    if (dice.one_in(2)) word += name + random_strides(dice, shape);
  }
  return word;
}

/// Any that can solve it, or the planner's choice.
std::string draw_kernel(Dice& dice, const std::string& word) {
  const std::vector<Record>& table = kernel_table();
  const Problem problem = parse_problem(word);
  for (int tries = dice.one_in(4) ? 0 : 20; tries > 0; --tries) {
    const Record& record = table[dice.between(0, std::ssize(table) - 1)];
    if (record.unavailable == nullptr && record.kernel->serves(problem) &&
        applies(word, record.kernel->name()))
      return record.kernel->name();
  }
  return "";
}

void run_attention(Dice& dice) {
  const std::string word = draw_attention(dice) + (dice.one_in(3) ? ":relaxed" : "");
  const std::string plan = draw_kernel(dice, word);
  AttentionCase test(word, static_cast<Placement>(dice.between(0, 2)));
  if (dice.one_in(3)) test.settings.scale = dice.among({0.0, -0.5, 30.0});
  if (test.problem.mask && dice.one_in(2)) {
    const Index period = dice.between(2, 200);
    test.set_mask([&](Index query, Index key) { return (key + query) % period < period / 2; });
  }
  if (dice.one_in(4)) test.spoil(dice.between(0, test.problem.keys - 1));
  if (dice.one_in(4)) test.inputs[dice.between(0, 2)].sprinkle(special_values(dice, 1), 1);
  test.expect_right({.threads = dice.among({1, 2, 3, 8}), .plan = plan});
}

void run_case(Index seed) {
  SCOPED_TRACE(concat("seed ", seed));
  Dice dice(seed);
  const Index op = dice.between(0, on_device() ? 5 : 6);
  if (op == 6) return run_attention(dice);
  std::string word = op < 2   ? draw_matmul(dice)
                     : op < 4 ? draw_linear(dice)
                              : draw_pass(dice, op == 4);
  const bool relaxed = op < 5 && dice.one_in(3);
  if (relaxed) word += ":relaxed";
  const std::string plan = draw_kernel(dice, word);
  Call call{.options = {.threads = dice.among({1, 2, 3, 8}), .plan = plan},
            .placement = static_cast<Placement>(dice.between(0, 2))};
  std::vector<double> values = special_values(dice, dice.one_in(3) ? dice.between(1, 3) : 0);
  if (op >= 4) {
    if (word.starts_with("convert:f8")) values.clear();  // Its random bytes have them all.
    for (Index more = values.empty() ? 0 : dice.between(1, 60); more > 0; --more)
      values.push_back(std::ldexp(dice.between(-999, 999), dice.between(-30, op == 4 ? -4 : 8)));
    expect_right_tensor(word, call, values);
    return;
  }
  // Relaxed products may turn an infinity into a NaN.
  if (!relaxed) call.special_values = values;
  if (op < 2) {
    call.alpha = dice.among({1.0, 1.0, -0.3, 0.0});
    call.beta = dice.among({0.0, 0.0, 1.0, 1.7});
  } else if (dice.one_in(2)) {
    call.bias = real_type(dice, false);
  }
  expect_right(word, call);
}

TEST(Differential, EveryElementIsWithinItsBound) { for_each_seed(600, run_case); }

}  // namespace
}  // namespace cliffless::test
