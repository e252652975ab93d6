// A 3×3 convolution with the batch norms on each side of it, forwards and backwards, in fp32.
// Maps and weights are channels-last. A stride of 2 keeps every second output.

#include <omp.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tiles.h"

// One convolution and its batch norm. `resnet.py` has the same fields.
struct Layer {
    const float *weight, *gamma, *beta;
    const float* shortcut;  // added after the norm, if there is one
    float* raw;             // the convolution's output
    float* output;          // after the norm, the shortcut and the ReLU, if it is to be kept
    float* norm;            // rows of scale, shift, mean and variance
    float* grad;            // of what goes into the ReLU
    const float* skipped;   // the gradient that reaches `output` other than through the next layer
    float *grad_weight, *grad_gamma, *grad_beta;
    float eps;
};

// Two sums for each channel: in fp32 over a few images, and then in fp64.
template <int C>
struct Sums {
    float recent[2][C] = {};
    double total[2][C] = {};
    void flush() {
        EACH(i, 2)
            EACH(c, C) total[i][c] += recent[i][c], recent[i][c] = 0;
    }
    void add(const Sums& other) {
        EACH(i, 2)
            EACH(c, C) total[i][c] += other.total[i][c];
    }
};

constexpr int MOST_THREADS = 2;
struct alignas(4096) Scratch {
    float padded[1 << 17], grad_padded[1 << 17];
    float inputs[1 << 18], products[1 << 18], grad_u[1 << 18];
};
// These serve one call at a time. `u` is the transformed weight.
alignas(1 << 21) static Scratch scratches[MOST_THREADS];
alignas(64) static float u[1 << 18];

template <int IN, int OUT, int SIDE>
struct Convolution {
    static constexpr int STRIDE = OUT / IN, OUT_SIDE = SIDE / STRIDE, ACROSS = SIDE / 4;
    static constexpr int TILES = IN < 64 ? 16 : 32;  // transformed at a time
    static constexpr int IMAGES = std::max(1, TILES / (ACROSS * ACROSS));
    static constexpr int ROW = (SIDE + 2) * IN, PADDED = (SIDE + 2) * ROW;
    // Steps between the 36 matrices. The 16 keeps them from all falling into one set of the cache.
    static constexpr int V = TILES * IN + 16, M = TILES * OUT + 16, U = IN * OUT + 16;

    static int tile_in(int t) {
        return t / (ACROSS * ACROSS) * PADDED + t / ACROSS % ACROSS * 4 * ROW + t % ACROSS * 4 * IN;
    }
    static int tile_out(int first, int t) {
        return ((first * ACROSS + t / ACROSS) * OUT_SIDE + t % ACROSS) * (4 / STRIDE) * OUT;
    }
    static int within(int i, int j) { return (i / STRIDE * OUT_SIDE + j / STRIDE) * OUT; }

    // Visit each row of the images from `first`: its place in a map, and in the padded copy.
    template <class Visit>
    INLINE void rows(int first, Visit visit) {
        EACH(n, IMAGES)
            EACH(y, SIDE)
                visit(((first + n) * SIDE + y) * SIDE * IN, n * PADDED + (y + 1) * ROW + IN);
    }

    static void activate(const Layer before, int first, float* padded) {
        rows(first, [&](int from, int to) {
            EACH(x, SIDE)
#pragma GCC unroll 16
                EACH_VECTOR(c, IN) {
                    int i = x * IN + c;
                    Vector value =
                        at(before.raw + from + i) * at(before.norm + c) + at(before.norm + IN + c);
                    if (before.shortcut) value += at(before.shortcut + from + i);
                    at(padded + to + i) = value = value < 0 ? Vector{} : value;
                    if (before.output) at(before.output + from + i) = value;
                }
        });
    }

    static void copy(const float* maps, int first, float* padded) {
        rows(first, [&](int from, int to) {
            EACH_VECTOR(i, SIDE * IN) at(padded + to + i) = at(maps + from + i);
        });
    }

    static void transform_inputs(const float* padded, int start, float* inputs) {
        EACH(t, TILES)
            EACH_VECTOR(c, IN) {
                const float* from = padded + tile_in(start + t) + c;
                float* to = inputs + t * IN + c;
                transform<Input>([&](int i, int j) { return at(from + i * ROW + j * IN); },
                                 [&](int i, int j, Vector v) { at(to + (i * 6 + j) * V) = v; });
            }
    }

    static void forward(const Layer before, const Layer layer, int count, bool training) {
        Sums<OUT> sums[MOST_THREADS];
#pragma omp parallel num_threads(std::min(MOST_THREADS, omp_get_max_threads()))
        {
            Scratch& own = scratches[omp_get_thread_num()];
            Sums<OUT> mine;
#pragma omp for
            EACH(in, IN)
                EACH_VECTOR(out, OUT)
                    transform<Weight>(
                        [&](int i, int j) {
                            const float* w = layer.weight + (out * 9 + i * 3 + j) * IN + in;
                            return Vector{w[0],       w[9 * IN],  w[18 * IN], w[27 * IN],
                                          w[36 * IN], w[45 * IN], w[54 * IN], w[63 * IN]};
                        },
                        [&](int i, int j, Vector v) {
                            at(u + (i * 6 + j) * U + in * OUT + out) = v;
                        });
            memset(own.padded, 0, IMAGES * PADDED * sizeof(float));
            // Each product overwrites inputs that are done with, which halves what the cache holds.
            float *products = own.inputs, *inputs = products + 36 * (M - V) + V;
#pragma omp for nowait
            for (int first = 0; first < count; first += IMAGES) {
                before.raw ? activate(before, first, own.padded)
                           : copy(before.output, first, own.padded);
                for (int start = 0; start < IMAGES * ACROSS * ACROSS; start += TILES) {
                    transform_inputs(own.padded, start, inputs);
                    EACH(p, 36)
                        multiply<TILES, IN, OUT, IN, 1, false>(inputs + p * V, u + p * U,
                                                               products + p * M);
                    EACH(t, TILES)
                        EACH_VECTOR(c, OUT) {
                            const float* from = products + t * OUT + c;
                            float* to = layer.raw + tile_out(first, start + t) + c;
                            Vector sum{}, squares{};
                            transform<Output>(
                                [&](int i, int j) { return at(from + (i * 6 + j) * M); },
                                [&](int i, int j, Vector v) {
                                    if (i % STRIDE || j % STRIDE) return;
                                    at(to + within(i, j)) = v, sum += v, squares += v * v;
                                });
                            at(mine.recent[0] + c) += sum, at(mine.recent[1] + c) += squares;
                        }
                }
                mine.flush();
            }
            sums[omp_get_thread_num()] = mine;
        }
        if (!training) return;
        for (int i = 1; i < MOST_THREADS; i++) sums[0].add(sums[i]);
        EACH(c, OUT) {
            double n = count * OUT_SIDE * OUT_SIDE, mean = sums[0].total[0][c] / n;
            double variance = std::max(0.0, sums[0].total[1][c] / n - mean * mean);
            double scale = layer.gamma[c] / std::sqrt(variance + layer.eps);
            layer.norm[c] = scale, layer.norm[OUT + c] = layer.beta[c] - mean * scale;
            layer.norm[2 * OUT + c] = mean, layer.norm[3 * OUT + c] = variance;
        }
    }

    // From the gradients of `layer`'s norm to those of its weight, and of the norm before it.
    static void backward(const Layer before, const Layer layer, int count) {
        float slope[OUT], offset[OUT];  // the gradient of `raw` is scale·grad + slope·raw + offset
        EACH(c, OUT) {
            double scale = layer.norm[c] / double(count * OUT_SIDE * OUT_SIDE);
            slope[c] =
                -scale * layer.grad_gamma[c] / std::sqrt(layer.norm[3 * OUT + c] + layer.eps);
            offset[c] = -scale * layer.grad_beta[c] - double(slope[c]) * layer.norm[2 * OUT + c];
        }
        Sums<IN> sums[MOST_THREADS];
#pragma omp parallel num_threads(std::min(MOST_THREADS, omp_get_max_threads()))
        {
            Scratch& own = scratches[omp_get_thread_num()];
            Sums<IN> mine;
#pragma omp for
            EACH(out, OUT)
                EACH_VECTOR(in, IN)
                    transform<Weight>(
                        [&](int i, int j) {
                            return at(layer.weight + (out * 9 + i * 3 + j) * IN + in);
                        },
                        [&](int i, int j, Vector v) {
                            at(u + (i * 6 + j) * U + out * IN + in) = v;
                        });
            memset(own.padded, 0, IMAGES * PADDED * sizeof(float));
            memset(own.grad_u, 0, 36 * U * sizeof(float));
#pragma omp for
            for (int first = 0; first < count; first += IMAGES) {
                before.output ? copy(before.output, first, own.padded)
                              : activate(before, first, own.padded);
                memset(own.grad_padded, 0, IMAGES * PADDED * sizeof(float));
                for (int start = 0; start < IMAGES * ACROSS * ACROSS; start += TILES) {
                    EACH(t, TILES)
                        EACH_VECTOR(c, OUT) {
                            int from = tile_out(first, start + t) + c;
                            const float *grad = layer.grad + from, *raw = layer.raw + from;
                            float* to = own.products + t * OUT + c;
                            Vector a = at(layer.norm + c), b = at(slope + c), d = at(offset + c);
                            transform<OutputBack>(
                                [&](int i, int j) {
                                    if (i % STRIDE || j % STRIDE) return Vector{};
                                    return a * at(grad + within(i, j)) +
                                           (b * at(raw + within(i, j)) + d);
                                },
                                [&](int i, int j, Vector v) { at(to + (i * 6 + j) * M) = v; });
                        }
                    transform_inputs(own.padded, start, own.inputs);
                    EACH(p, 36) {
                        float *products = own.products + p * M, *inputs = own.inputs + p * V;
                        multiply<OUT, TILES, IN, 1, OUT, true>(products, inputs,
                                                               own.grad_u + p * U);
                        if (before.raw)
                            multiply<TILES, OUT, IN, OUT, 1, false>(products, u + p * U, inputs);
                    }
                    if (before.raw)
                        EACH(t, TILES)
                            EACH_VECTOR(c, IN) {
                                const float* from = own.inputs + t * IN + c;
                                float* to = own.grad_padded + tile_in(start + t) + c;
                                transform<InputBack>(
                                    [&](int i, int j) { return at(from + (i * 6 + j) * V); },
                                    [&](int i, int j, Vector v) {
                                        at(to + i * ROW + j * IN) += v;
                                    });
                            }
                }
                if (before.raw)
                    rows(first, [&](int to, int from) {
                        for (int line = 0; line < IN; line += 16) {
                            Vector sum[2] = {}, moment[2] = {};
                            EACH(x, SIDE)
                                UNROLLED(h, 2) {
                                    int c = line + 8 * h, i = x * IN + c;
                                    Vector grad = at(own.grad_padded + from + i);
                                    if (before.skipped) grad += at(before.skipped + to + i);
                                    at(before.grad + to + i) = grad =
                                        at(own.padded + from + i) > 0 ? grad : Vector{};
                                    Vector mean = at(before.norm + 2 * IN + c);
                                    sum[h] += grad;
                                    moment[h] += grad * (at(before.raw + to + i) - mean);
                                }
                            EACH(h, 2)
                                at(mine.recent[0] + line + 8 * h) += sum[h],
                                    at(mine.recent[1] + line + 8 * h) += moment[h];
                        }
                    });
                mine.flush();
            }
            sums[omp_get_thread_num()] = mine;
            int threads = omp_get_num_threads();
#pragma omp for nowait
            EACH(out, OUT)
                EACH_VECTOR(in, IN)
                    transform<WeightBack>(
                        [&](int i, int j) {
                            Vector sum{};
                            EACH(thread, threads)
                                sum +=
                                    at(scratches[thread].grad_u + (i * 6 + j) * U + out * IN + in);
                            return sum;
                        },
                        [&](int i, int j, Vector v) {
                            at(layer.grad_weight + (out * 9 + i * 3 + j) * IN + in) = v;
                        });
        }
        for (int i = 1; i < MOST_THREADS; i++) sums[0].add(sums[i]);
        if (before.raw)
            EACH(c, IN) {
                before.grad_beta[c] = sums[0].total[0][c];
                before.grad_gamma[c] =
                    sums[0].total[1][c] / std::sqrt(before.norm[3 * IN + c] + before.eps);
            }
    }
};

template <class Run>
static void with_shape(int in, int out, Run run) {
    if (in == 16) out == 16 ? run(Convolution<16, 16, 32>()) : run(Convolution<16, 32, 32>());
    if (in == 32) out == 32 ? run(Convolution<32, 32, 16>()) : run(Convolution<32, 64, 16>());
    if (in == 64) run(Convolution<64, 64, 8>());
}

// `count`, the number of images, is a multiple of 8. Images come as a `before` with only `output`.
extern "C" void forward(const Layer* before, const Layer* layer, int in, int out, int count,
                        bool training) {
    with_shape(in, out, [&](auto shape) { shape.forward(*before, *layer, count, training); });
}

extern "C" void backward(const Layer* before, const Layer* layer, int in, int out, int count) {
    with_shape(in, out, [&](auto shape) { shape.backward(*before, *layer, count); });
}
