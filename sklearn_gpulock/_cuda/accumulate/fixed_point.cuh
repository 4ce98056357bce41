// Totals as fixed-point integers. This mirrors _core/fixed_point.py operation for operation;
// the intrinsics stop the compiler from fusing what NumPy rounds twice.
#pragma once

// Unsigned, because sums may wrap on their way to a total that fits.
using Word = unsigned long long;

struct Grid {
  const double* scales;  // one per feature, then the weight column's
  double weight_scale;
  double digit_base;  // 2 ^ digit_bits
};

// A number held as a float64 and the remainder that it could not hold.
struct Pair {
  double high, low;
};

__device__ inline Pair two_sum(double a, double b) {
  const double total = __dadd_rn(a, b);
  const double b_share = __dsub_rn(total, a);
  return {total, __dadd_rn(__dsub_rn(a, __dsub_rn(total, b_share)), __dsub_rn(b, b_share))};
}

__device__ inline Pair two_product(double a, double b) {
  const double product = __dmul_rn(a, b);
  return {product, __fma_rn(a, b, -product)};
}

// Rounding to even is symmetric, so a negated value takes away exactly what the value added.
template <int WORDS>
__device__ void add_digits(Word (&sums)[WORDS], double value, double digit_base) {
#pragma unroll
  for (int word = 0; word < WORDS; ++word) {
    sums[word] += __double2ll_rn(value);
    value = __dmul_rn(__dsub_rn(value, rint(value)), digit_base);
  }
}

template <int WORDS>
__device__ void add_weighted_digits(Word (&sums)[WORDS], double value, double weight,
                                    double digit_base) {
  const Pair product = two_product(value, weight);
  add_digits(sums, product.high, digit_base);
  add_digits(sums, product.low, digit_base);
}

// Negating the exponent takes a fraction of the registers and the time of a division.
__device__ inline double inverse_of_power_of_two(double power) {
  return __hiloint2double(0x7fe00000 - __double2hiint(power), 0);
}

__device__ inline Pair join_words(const Word* words, int n_words, int stride, double digit_base) {
  Pair sum{0, 0};
  double unit = 1;
  for (int index = 0; index < n_words; ++index, unit *= inverse_of_power_of_two(digit_base)) {
    const long long word = words[index * stride], lower_half = word & 0xffffffffll;
    const long long halves[2] = {word - lower_half, lower_half};
    for (const long long half : halves) {
      const Pair step = two_sum(sum.high, __dmul_rn(static_cast<double>(half), unit));
      sum = {step.high, __dadd_rn(sum.low, step.low)};
    }
  }
  return two_sum(sum.high, sum.low);
}

__device__ inline double divide_closely(Pair total, Pair weight) {
  const double quotient = total.high / weight.high;
  const Pair back = two_product(quotient, weight.high);
  const double left = __dadd_rn(__dsub_rn(__dsub_rn(total.high, back.high), back.low), total.low);
  return __dadd_rn(quotient, __dsub_rn(left, __dmul_rn(quotient, weight.low)) / weight.high);
}
