// The runtime of the SIMD target: one env per lane, in the vector extensions that GCC and Clang share.
// The `#if`s only select shorter instructions. Every function also has a portable form.

#if defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif

#define INLINE static inline __attribute__((always_inline))
#define FOR_LANES _Pragma("GCC unroll 8") for (int lane = 0; lane < LANES; ++lane)
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

namespace simd {

template <class T, int count = LANES> struct Vector {
    typedef T type __attribute__((vector_size(count * sizeof(T))));
    typedef T unaligned __attribute__((vector_size(count * sizeof(T)), aligned(1), may_alias));
};
typedef Vector<float>::type f32;
typedef Vector<double>::type f64;
typedef Vector<int>::type i32;
typedef Vector<long long>::type i64;
typedef i32 mask;  // A true lane is -1.

template <class T> INLINE typename Vector<T>::type splat(T x) { return x - typename Vector<T>::type{}; }
template <class To, class From> INLINE To convert(From x) { return __builtin_convertvector(x, To); }

INLINE bool any(mask m) {
#if defined(__AVX2__)
    return __builtin_ia32_movmskps256((f32)m);
#else
    return m[0] | m[1] | m[2] | m[3];
#endif
}

// Vectors of 64-bit lanes take two registers. The compiler splits their arithmetic, but would compare lane by lane.
template <class V, class T> union Halves {
    V whole;
    typename Vector<T, LANES / 2>::type half[2];
};
typedef Halves<i64, long long> WideMask;

INLINE mask narrow(WideMask wide) {
#if defined(__clang__)
    return convert<mask>(wide.whole);
#else
    i32 even;
    FOR_LANES even[lane] = 2 * lane;
    return __builtin_shuffle((i32)wide.half[0], (i32)wide.half[1], even);
#endif
}

#define DEFINE_COMPARISON(name, sign, V, T)                         \
    INLINE mask name(V a, V b) {                                    \
        const Halves<V, T> x{a}, y{b};                              \
        WideMask result;                                            \
        result.half[0] = (Vector<long long, LANES / 2>::type)(x.half[0] sign y.half[0]); \
        result.half[1] = (Vector<long long, LANES / 2>::type)(x.half[1] sign y.half[1]); \
        return narrow(result);                                      \
    }
#define DEFINE_WIDE(V, T)                                           \
    DEFINE_COMPARISON(lt, <, V, T)                                  \
    DEFINE_COMPARISON(le, <=, V, T)                                 \
    DEFINE_COMPARISON(eq, ==, V, T)                                 \
    DEFINE_COMPARISON(ne, !=, V, T)                                 \
    INLINE V select(mask m, V a, V b) {                             \
        const i64 wide = convert<i64>(m);                           \
        return (V)(((i64)a & wide) | ((i64)b & ~wide));             \
    }
DEFINE_WIDE(i64, long long)
DEFINE_WIDE(f64, double)

// Memory. `stride` is the distance between envs, in elements.

template <int stride, class T> INLINE typename Vector<T>::type load(const T* p) {
    if (stride == 0) return splat(*p);
    if (stride == 1) return *(const typename Vector<T>::unaligned*)p;
    typename Vector<T>::type v = {};
    FOR_LANES v[lane] = p[lane * stride];
    return v;
}

template <int stride, class T> INLINE void store(T* p, typename Vector<T>::type v) {
    if (stride == 1) *(typename Vector<T>::unaligned*)p = v;
    else FOR_LANES p[lane * stride] = v[lane];
}

template <class T> INLINE typename Vector<T>::type gather(const T* p, i64 offsets) {
    typename Vector<T>::type v = {};
    FOR_LANES v[lane] = p[offsets[lane]];
    return v;
}

// Four adjacent floats of each env move as one 128-bit access, and are transposed in registers.

typedef Vector<float, 4>::type Quad;
typedef Vector<float, 4>::unaligned UnalignedQuad;
struct Block { f32 column[4]; };

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, i32{__VA_ARGS__})
#endif

#if LANES == 8
#define SHUFFLE_QUADS(a, b, i, j, k, l) SHUFFLE(a, b, i, j, k, l, i + 4, j + 4, k + 4, l + 4)
INLINE f32 load_quads(const float* low, const float* high) {
    const f32 first = __builtin_ia32_vinsertf128_ps256(f32{}, *(const UnalignedQuad*)low, 0);
    return __builtin_ia32_vinsertf128_ps256(first, *(const UnalignedQuad*)high, 1);
}
INLINE void store_quads(float* low, float* high, f32 v) {
    *(UnalignedQuad*)low = __builtin_ia32_vextractf128_ps256(v, 0);
    *(UnalignedQuad*)high = __builtin_ia32_vextractf128_ps256(v, 1);
}
#else
#define SHUFFLE_QUADS SHUFFLE
INLINE f32 load_quads(const float* low, const float*) { return *(const UnalignedQuad*)low; }
INLINE void store_quads(float* low, float*, f32 v) { *(UnalignedQuad*)low = v; }
#endif

INLINE Block transpose(f32 a, f32 b, f32 c, f32 d) {
    const f32 ab0 = SHUFFLE_QUADS(a, b, 0, LANES, 1, LANES + 1), ab2 = SHUFFLE_QUADS(a, b, 2, LANES + 2, 3, LANES + 3);
    const f32 cd0 = SHUFFLE_QUADS(c, d, 0, LANES, 1, LANES + 1), cd2 = SHUFFLE_QUADS(c, d, 2, LANES + 2, 3, LANES + 3);
    return {{SHUFFLE_QUADS(ab0, cd0, 0, 1, LANES, LANES + 1), SHUFFLE_QUADS(ab0, cd0, 2, 3, LANES + 2, LANES + 3),
             SHUFFLE_QUADS(ab2, cd2, 0, 1, LANES, LANES + 1), SHUFFLE_QUADS(ab2, cd2, 2, 3, LANES + 2, LANES + 3)}};
}

#define LOAD_BLOCK(offset) transpose(load_quads(p + offset(0), p + offset(LANES - 4)), \
    load_quads(p + offset(1), p + offset(LANES - 3)), load_quads(p + offset(2), p + offset(LANES - 2)), \
    load_quads(p + offset(3), p + offset(LANES - 1)))
#define STRIDED(lane) (lane) * stride
#define INDEXED(lane) offsets[lane]
template <int stride> INLINE Block load_block(const float* p) { return LOAD_BLOCK(STRIDED); }
INLINE Block gather_block(const float* p, i64 offsets) {
    FOR_LANES __builtin_prefetch(p + offsets[lane] + 32, 0, 1);  // A trajectory's rows are read in order, one per step.
    return LOAD_BLOCK(INDEXED);
}

// Writes `width` >= 4 adjacent floats of each env. The last block may overlap the one before it.
template <int stride, int width> INLINE void store_columns(float* p, const f32* columns) {
    for (int start = 0; start < width; start += 4) {
        const int first = start + 4 <= width ? start : width - 4;
        const Block block = transpose(columns[first], columns[first + 1], columns[first + 2], columns[first + 3]);
        _Pragma("GCC unroll 4") for (int lane = 0; lane < 4; ++lane)
            store_quads(p + first + lane * stride, p + first + (lane + LANES - 4) * stride, block.column[lane]);
    }
}

typedef Vector<unsigned char>::type bytes;
INLINE mask to_mask(bytes b) { return convert<i32>(b) != 0; }
INLINE bytes to_bytes(mask m) { return convert<bytes>(-m); }

INLINE i64 index_envs(long long first, long long last) {
    i64 v;
    FOR_LANES v[lane] = first + lane < last ? first + lane : last;
    return v;
}

// libm, lane by lane: the functions that are rare in a step, and all of float64.

#define DEFINE_UNARY(V, name, alias) \
    __attribute__((noinline, unused)) static V alias(V x) { FOR_LANES x[lane] = __builtin_##name(x[lane]); return x; }
#define DEFINE_BINARY(V, name, alias) \
    __attribute__((noinline, unused)) static V alias(V x, V y) { FOR_LANES x[lane] = __builtin_##name(x[lane], y[lane]); return x; }
#define DOUBLE_ONLY(name) DEFINE_UNARY(f64, name, name)
#define BOTH(name) DOUBLE_ONLY(name) DEFINE_UNARY(f32, name##f, name##f)

BOTH(tan) BOTH(sinh) BOTH(cosh) BOTH(erf) BOTH(floor) BOTH(ceil) BOTH(trunc) BOTH(rint)
DOUBLE_ONLY(sqrt) DOUBLE_ONLY(sin) DOUBLE_ONLY(cos) DOUBLE_ONLY(asin) DOUBLE_ONLY(acos) DOUBLE_ONLY(atan)
DOUBLE_ONLY(tanh) DOUBLE_ONLY(exp) DOUBLE_ONLY(expm1) DOUBLE_ONLY(log)
DEFINE_UNARY(f32, sinf, libm_sinf) DEFINE_UNARY(f32, cosf, libm_cosf)
DEFINE_BINARY(f64, atan2, atan2)
DEFINE_BINARY(f64, pow, pow) DEFINE_BINARY(f32, powf, powf)
DEFINE_BINARY(f64, fmod, fmod) DEFINE_BINARY(f32, fmodf, fmodf)

// float32 in vectors: an argument reduction, then a Taylor polynomial. The error is a few units in the last place.

constexpr int SIGN_BIT = -2147483647 - 1;
constexpr float PI = 3.14159265358979f, LN2_HIGH = 0.693145751953125f, LN2_LOW = 1.42860682030942e-6f;
constexpr float ROUNDER = 12582912.f;  // 1.5·2²³. Adding it rounds to an integer, which the low bits then hold.

INLINE f32 fabsf(f32 x) { return (f32)((i32)x & ~SIGN_BIT); }
INLINE f64 fabs(f64 x) { return (f64)((i64)x & 0x7fffffffffffffffLL); }
INLINE f32 copy_sign(f32 magnitude, f32 sign) { return (f32)((i32)magnitude | ((i32)sign & SIGN_BIT)); }

INLINE f32 sqrtf(f32 x) {
#if defined(__AVX2__) && !defined(__clang__)
    return __builtin_ia32_sqrtps256(x);
#elif defined(__SSE__) && !defined(__clang__)
    return __builtin_ia32_sqrtps(x);
#else
    FOR_LANES x[lane] = __builtin_sqrtf(x[lane]);
    return x;
#endif
}

// sin(x + quarter_turns·π/2), for |x| ≤ 4096. π/2 is split into parts whose products with the turn count are exact.
INLINE f32 shifted_sine(f32 x, int quarter_turns) {
    const f32 rounded = x * (2 / PI) + ROUNDER, n = rounded - ROUNDER;
    const f32 r = x - n * 1.5703125f - n * 4.837512969970703125e-4f - n * 7.549790126404332e-8f, s = r * r;
    const f32 sine = r * (1.f + s * (-1.f / 6 + s * (1.f / 120 + s * (-1.f / 5040 + s * (1.f / 362880)))));
    const f32 cosine = 1.f + s * (-.5f + s * (1.f / 24 + s * (-1.f / 720 + s * (1.f / 40320 - s * (1.f / 3628800)))));
    const i32 quadrant = (i32)rounded + quarter_turns;
    return (f32)((i32)((quadrant & 1) != 0 ? cosine : sine) ^ ((quadrant & 2) << 30));
}

INLINE f32 sinf(f32 x) {
    const mask is_large = fabsf(x) > 4096.f;
    const f32 y = shifted_sine(x, 0);
    return __builtin_expect(any(is_large), 0) ? (is_large ? libm_sinf(x) : y) : y;
}

INLINE f32 cosf(f32 x) {
    const mask is_large = fabsf(x) > 4096.f;
    const f32 y = shifted_sine(x, 1);
    return __builtin_expect(any(is_large), 0) ? (is_large ? libm_cosf(x) : y) : y;
}

// eˣ = 2ⁿ·(1 + the result).
INLINE f32 reduce_exponential(f32 x, i32& n) {
    const f32 rounded = x * 1.44269504088896f + ROUNDER, whole = rounded - ROUNDER;
    const f32 r = x - whole * LN2_HIGH - whole * LN2_LOW;
    n = (i32)rounded - (i32)splat(ROUNDER);
    return r * (1.f + r * (.5f + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720 + r * (1.f / 5040)))))));
}

INLINE f32 power_of_two(i32 n) { return (f32)((n + 127) << 23); }
INLINE f32 clamp(f32 x, float low, float high) { return x < low ? splat(low) : x > high ? splat(high) : x; }

INLINE f32 expf(f32 x) {
    i32 n;
    const f32 p = reduce_exponential(clamp(x, -110.f, 90.f), n);
    return (1.f + p) * power_of_two(n >> 1) * power_of_two(n - (n >> 1));  // Two factors, to overflow and underflow.
}

INLINE f32 expm1f(f32 x) {
    i32 n;
    const f32 p = reduce_exponential(clamp(x, -30.f, 89.f), n), quarter = power_of_two(n - 2);
    return n == 0 ? p : (quarter * p + (quarter - .25f)) * 4.f;
}

INLINE f32 tanhf(f32 x) {
    const f32 e = expm1f(2.f * clamp(fabsf(x), 0.f, 10.f));
    return copy_sign(e / (e + 2.f), x);
}

INLINE f32 logf(f32 x) {
    const mask is_subnormal = x < 1.17549435e-38f;
    const i32 bits = (i32)(is_subnormal ? x * 16777216.f : x);
    const i32 exponent = (bits - (i32)splat(0.70710678f)) >> 23;  // Leaves a mantissa m in [√½, √2).
    const f32 m = (f32)(bits - (exponent << 23)), n = convert<f32>(exponent - (is_subnormal & 24));
    const f32 t = (m - 1.f) / (m + 1.f), s = t * t;
    const f32 y = n * LN2_HIGH + (n * LN2_LOW + t * (2.f + s * (2.f / 3 + s * (2.f / 5 + s * (2.f / 7 + s * (2.f / 9))))));
    return x > 0.f ? (x == INFINITY ? x : y) : x == 0.f ? splat(-INFINITY) : splat(NAN);
}

INLINE f32 atan2f(f32 y, f32 x) {
    const f32 a = fabsf(y), b = fabsf(x);
    const mask is_steep = a > b;
    const f32 smaller = is_steep ? b : a, larger = is_steep ? a : b;
    const f32 ratio = a == b ? (a == 0.f ? a : splat(1.f)) : smaller / larger;
    const mask is_shifted = ratio > 0.41421356f;  // tan(π/8)
    const f32 t = is_shifted ? (ratio - 1.f) / (ratio + 1.f) : ratio, s = t * t, s4 = (s * s) * (s * s);
    const f32 low = 1.f + s * (-1.f / 3 + s * (1.f / 5 - s * (1.f / 7)));
    const f32 high = 1.f / 9 + s * (-1.f / 11 + s * (1.f / 13 + s * (-1.f / 15 + s * (1.f / 17))));
    f32 angle = t * (low + s4 * high) + (f32)(is_shifted & (i32)splat(PI / 4));
    angle = is_steep ? PI / 2 - angle : angle;
    return copy_sign(fabsf((i32)x < 0 ? PI - angle : angle), y);
}

INLINE f32 atanf(f32 x) { return atan2f(x, splat(1.f)); }
INLINE f32 asinf(f32 x) { return atan2f(x, sqrtf((1.f - x) * (1.f + x))); }
INLINE f32 acosf(f32 x) { return atan2f(sqrtf((1.f - x) * (1.f + x)), x); }

// The driver.

struct Row {
    int env_stride, width;  // In bytes. An `env_stride` of 0 marks a row that all envs share.
    bool is_written;
};

// Steps the envs from `begin` to `end` of the rows, whose env 0 has the index `first_env`. No index exceeds `last_env`.
typedef void Kernel(char* const* rows, long long begin, long long end, long long first_env, long long last_env);

// The envs after the last whole vector run on a copy, which repeats the last env in the remaining lanes.
template <int row_count> static void run_remainder(Kernel kernel, const Row* layout, char* const* rows, long long begin, int count) {
    long long size = 0;
    for (int index = 0; index < row_count; ++index) size += (layout[index].env_stride * LANES + 63) / 64 * 64;
    char *const scratch = (char*)__builtin_malloc(size), *cursor = scratch, *copies[row_count];
    for (int index = 0; index < row_count; ++index) {
        const Row row = layout[index];
        copies[index] = row.env_stride ? cursor : rows[index];
        cursor += (row.env_stride * LANES + 63) / 64 * 64;
        for (int lane = 0; row.env_stride && lane < LANES; ++lane) {
            const long long env = begin + (lane < count ? lane : count - 1);
            __builtin_memcpy(copies[index] + lane * row.env_stride, rows[index] + env * row.env_stride, row.width);
        }
    }
    kernel(copies, 0, LANES, begin, begin + count - 1);
    for (int index = 0; index < row_count; ++index) {
        const Row row = layout[index];
        for (int lane = 0; row.env_stride && row.is_written && lane < count; ++lane)
            __builtin_memcpy(rows[index] + (begin + lane) * row.env_stride, copies[index] + lane * row.env_stride, row.width);
    }
    __builtin_free(scratch);
}

template <int row_count> static void run(Kernel kernel, const Row* layout, char* const* rows, long long env_count, int thread_count) {
    const long long whole = env_count / LANES * LANES;
    if (thread_count == 1) {
        kernel(rows, 0, whole, 0, whole - 1);
    } else {
        const long long chunk = (whole + 64 * thread_count - 1) / (64 * thread_count) * 64;
#pragma omp parallel for num_threads(thread_count) schedule(static)
        for (int thread = 0; thread < thread_count; ++thread) {
            const long long end = (thread + 1) * chunk;
            kernel(rows, thread * chunk, end < whole ? end : whole, 0, whole - 1);
        }
    }
    if (whole < env_count) run_remainder<row_count>(kernel, layout, rows, whole, env_count - whole);
}

}  // namespace simd
