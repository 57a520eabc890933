// What the generated loops call.
#define __FAST_MATH__  // glibc then declares its vector forms of exp, log and the like
#include <math.h>
#undef __FAST_MATH__
#include <cmath>
#include <cstdint>
#include <cstring>

#define INLINE static inline __attribute__((always_inline))

template <class T> INLINE T larger(T a, T b) { return (a > b) | (a != a) ? a : b; }
template <class T> INLINE T smaller(T a, T b) { return (a < b) | (a != a) ? a : b; }

static thread_local bool out_of_range;

INLINE int64_t within(int64_t index, int64_t length) {
    if (index < 0) index += length;
    if (uint64_t(index) < uint64_t(length)) return index;
    out_of_range = true;
    return 0;
}

template <class T> INLINE T modulo(T a, T b) {
    T rest = std::fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// A tile of a matrix product fills the vector registers: ROWS x VECTORS of them hold its sums.
#if defined(__AVX512F__)
constexpr int LANES = 16, VECTORS = 4, SUMS = 24;
#elif defined(__AVX__)
constexpr int LANES = 8, VECTORS = 2, SUMS = 12;
#else
constexpr int LANES = 4, VECTORS = 2, SUMS = 12;
#endif
constexpr int DEPTH = 128;  // rows of the right matrix that are packed at a time
typedef float Vector __attribute__((vector_size(4 * LANES)));

template <int ROWS, int COLUMNS, int64_t N, int64_t ROW, int64_t COLUMN>
static void tile(float *out, const float *left, const Vector *panel, int depth, bool goes_on) {
    constexpr int WIDTH = (COLUMNS + LANES - 1) / LANES;
    Vector sums[ROWS][WIDTH] = {};
    for (int k = 0; k < depth; k++)
#pragma GCC unroll 8
        for (int i = 0; i < ROWS; i++)
#pragma GCC unroll 4
            for (int j = 0; j < WIDTH; j++) sums[i][j] += left[i * ROW + k * COLUMN] * panel[k * WIDTH + j];
#pragma GCC unroll 8
    for (int i = 0; i < ROWS; i++)
#pragma GCC unroll 4
        for (int j = 0; j < WIDTH; j++) {
            const int bytes = 4 * smaller(LANES, COLUMNS - j * LANES);
            Vector sum = sums[i][j], earlier = {};
            if (goes_on) {
                std::memcpy(&earlier, out + i * N + j * LANES, bytes);
                sum += earlier;
            }
            std::memcpy(out + i * N + j * LANES, &sum, bytes);
        }
}

// That many columns of out [M, N] = left [M, K] times right [K, N], given each one's two strides.
template <int COLUMNS, int64_t M, int64_t N, int64_t K, int64_t LM, int64_t LK, int64_t RK, int64_t RN>
static void columns(float *out, const float *left, const float *right) {
    constexpr int WIDTH = (COLUMNS + LANES - 1) / LANES, ROWS = SUMS / WIDTH < 8 ? SUMS / WIDTH : 8;
    Vector panel[DEPTH * WIDTH];
    for (int64_t first = 0; first < K; first += DEPTH) {
        const int depth = smaller<int64_t>(DEPTH, K - first);
        for (int k = 0; k < depth; k++) {
            panel[k * WIDTH + WIDTH - 1] = Vector{};
            float *row = (float *)(panel + k * WIDTH);
            for (int j = 0; j < COLUMNS; j++) row[j] = right[(first + k) * RK + j * RN];
        }
        int64_t i = 0;
        for (; i + ROWS <= M; i += ROWS)
            tile<ROWS, COLUMNS, N, LM, LK>(out + i * N, left + i * LM + first * LK, panel, depth, first);
        if constexpr (M % ROWS)
            tile<M % ROWS, COLUMNS, N, LM, LK>(out + i * N, left + i * LM + first * LK, panel, depth, first);
    }
}

template <int64_t M, int64_t N, int64_t K, int64_t LM, int64_t LK, int64_t RK, int64_t RN>
__attribute__((noinline)) static void product(float *out, const float *left, const float *right) {
    constexpr int WHOLE = VECTORS * LANES;
    int64_t j = 0;
    for (; j + WHOLE <= N; j += WHOLE) columns<WHOLE, M, N, K, LM, LK, RK, RN>(out + j, left, right + j * RN);
    if constexpr (N % WHOLE) columns<N % WHOLE, M, N, K, LM, LK, RK, RN>(out + j, left, right + j * RN);
}
