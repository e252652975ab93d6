// The arithmetic of F(4×4, 3×3) in Lavin and Gray, "Fast Algorithms for Convolutional Neural
// Networks", CVPR 2016, on eight channels at a time. A 4×4 tile of a convolution's output is
// Aᵀ[(G w Gᵀ) ⊙ (Bᵀ x B)]A, which takes a quarter of the multiplications.
// `Input` is Bᵀ, `Weight` is G and `Output` is Aᵀ.

#pragma once

#define INLINE static inline __attribute__((always_inline))
#define EACH(i, n) for (int i = 0; i < (n); i++)
#define UNROLLED(i, n) _Pragma("GCC unroll 16") EACH(i, n)
#define EACH_VECTOR(i, n) for (int i = 0; i < (n); i += 8)

typedef float Vector __attribute__((vector_size(32), aligned(4)));
INLINE Vector& at(const float* p) { return *(Vector*)p; }

// Each transform is given along one axis, with its transpose for the backward pass.
struct Input {
    static constexpr int from = 6, to = 6;
    INLINE void apply(const Vector* d, Vector* m) {
        Vector a = d[4] - 4 * d[2], b = d[3] - 4 * d[1], c = d[4] - d[2], e = d[3] - d[1];
        m[0] = c + 4 * (d[0] - d[2]), m[1] = a + b, m[2] = a - b;
        m[3] = c + 2 * e, m[4] = c - 2 * e, m[5] = (d[5] - d[3]) - 4 * e;
    }
};
struct InputBack {
    static constexpr int from = 6, to = 6;
    INLINE void apply(const Vector* m, Vector* d) {
        Vector a = m[1] + m[2], b = m[1] - m[2], c = m[3] + m[4], e = m[3] - m[4];
        Vector f = m[0] + a, g = m[0] + c, h = m[5] - b;
        d[0] = 4 * m[0], d[1] = 4 * h - 2 * e, d[2] = -4 * f - g;
        d[3] = b + 2 * e - 5 * m[5], d[4] = f + c, d[5] = m[5];
    }
};
struct Output {
    static constexpr int from = 6, to = 4;
    INLINE void apply(const Vector* m, Vector* y) {
        Vector a = m[1] + m[2], b = m[1] - m[2], c = m[3] + m[4], e = m[3] - m[4];
        y[0] = m[0] + a + c, y[1] = b + 2 * e, y[2] = a + 4 * c, y[3] = b + 8 * e + m[5];
    }
};
struct OutputBack {
    static constexpr int from = 4, to = 6;
    INLINE void apply(const Vector* y, Vector* m) {
        Vector a = y[0] + y[2], b = y[1] + y[3], c = y[0] + 4 * y[2], e = y[1] + 4 * y[3];
        m[0] = y[0], m[1] = a + b, m[2] = a - b, m[3] = c + 2 * e, m[4] = c - 2 * e, m[5] = y[3];
    }
};
struct Weight {
    static constexpr int from = 3, to = 6;
    INLINE void apply(const Vector* w, Vector* u) {
        Vector a = w[0] + w[2], b = w[0] + 4 * w[2];
        u[0] = w[0] / 4, u[1] = (a + w[1]) * (-1.f / 6), u[2] = (a - w[1]) * (-1.f / 6);
        u[3] = (b + 2 * w[1]) * (1.f / 24), u[4] = (b - 2 * w[1]) * (1.f / 24), u[5] = w[2];
    }
};
struct WeightBack {
    static constexpr int from = 6, to = 3;
    INLINE void apply(const Vector* u, Vector* w) {
        Vector a = (u[1] + u[2]) * (1.f / 6), c = (u[3] + u[4]) * (1.f / 6);
        w[0] = (u[0] + c) / 4 - a, w[2] = c - a + u[5];
        w[1] = (u[2] - u[1]) * (1.f / 6) + (u[3] - u[4]) * (1.f / 12);
    }
};

// Along both axes of a tile, which is read by `get(row, column)` and written by `put`.
template <class T, class Get, class Put>
INLINE void transform(Get get, Put put) {
    Vector half[T::from][T::to], in[T::from], out[T::to];
    UNROLLED(i, T::from) {
        UNROLLED(j, T::from) in[j] = get(i, j);
        T::apply(in, half[i]);
    }
    UNROLLED(j, T::to) {
        UNROLLED(i, T::from) in[i] = half[i][j];
        T::apply(in, out);
        UNROLLED(i, T::to) put(i, j, out[i]);
    }
}

// c = a·b, or c += a·b, for M×K by K×N. The steps between a's rows and columns are ROW and COLUMN.
// It takes 16 columns by six rows at a time, or by four where six would leave a remainder.
template <int M, int K, int N, int ROW, int COLUMN, bool ADD>
INLINE void multiply(const float* a, const float* b, float* c) {
    constexpr int R = M >= 6 && M != 8 ? 6 : 4, BLOCKS = R == 4 ? M / 4 : M / 6 - (M % 6 == 2);
    EACH(block, BLOCKS) {
        for (int n = 0; n < N; n += 16) {
            Vector sum[R][2];
            UNROLLED(r, R)
                UNROLLED(h, 2) sum[r][h] = ADD ? at(c + r * N + n + 8 * h) : Vector{};
#pragma GCC unroll 4
            EACH(k, K) {
                Vector low = at(b + k * N + n), high = at(b + k * N + n + 8);
                UNROLLED(r, R) {
                    float each = a[r * ROW + k * COLUMN];
                    sum[r][0] += each * low, sum[r][1] += each * high;
                }
            }
            UNROLLED(r, R)
                UNROLLED(h, 2) at(c + r * N + n + 8 * h) = sum[r][h];
        }
        a += R * ROW, c += R * N;
    }
    if constexpr (M > BLOCKS * R) multiply<M - BLOCKS * R, K, N, ROW, COLUMN, ADD>(a, b, c);
}
