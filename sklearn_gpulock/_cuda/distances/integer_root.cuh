// The float64 root of a fixed-point number, without a float64 instruction.
#pragma once

// The integer nearest to a product below 2^22. A conversion would take several times as long.
__device__ inline int round_product(float a, float b) {
  constexpr float UNIT_SPACED = 0x1.8p23f;
  return __float_as_int(fmaf(a, b, UNIT_SPACED)) - __float_as_int(UNIT_SPACED);
}

// The root of (2^64 high + 2^32 middle + low) / 2^66, unless `high` is 0. It is within two units in
// the last place, and exact if it has up to 30 bits.
__device__ inline double integer_root(unsigned high, unsigned middle, unsigned low) {
  // The square is made an integer from 2^58 to 2^60: (2^32 upper + lower) / 16.
  const int shift = __clz(high) & ~1;
  const unsigned upper = __funnelshift_l(middle, high, shift);
  const unsigned lower = __funnelshift_l(low, middle, shift);
  const float estimate = upper, inverse = rsqrtf(estimate);
  // Each of Newton's steps leaves a residual that fits in a word, so the others are not computed.
  const unsigned of_20_bits = round_product(estimate, inverse * 0x1p4f);
  const int coarse = __funnelshift_r(lower, upper, 24) - of_20_bits * of_20_bits;
  const unsigned of_30_bits = (of_20_bits << 10) + round_product(coarse, inverse * 0x1p5f);
  const int fine = __funnelshift_r(lower, upper, 4) - of_30_bits * of_30_bits;
  const long long significand = of_30_bits * (1ll << 23) + __float2int_rn(fine * inverse * 0x1p8f);
  // Its leading bit adds 1 to the exponent, whose bias is 1023.
  const long long exponent = 1022 + 14 - shift / 2;
  return __longlong_as_double((exponent << 52) + significand);
}
