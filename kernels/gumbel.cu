// Maximum-likelihood Gumbel fits, one block for each row. statistics/gumbel/method.py gives the method.
//
// A row is read twice, for its moments and to standardise it, and then stays in shared memory for
// the Newton steps. Sums are taken in a fixed order, so a fit repeats bit for bit.

constexpr int THREADS = 256;
constexpr int WARPS = THREADS / 32;
// Scores kept in shared memory (44 KiB). The rest of a longer row is read again at each step.
constexpr int CACHED = 11264;

// As `Status` in statistics/gumbel/method.py.
enum Status { OK = 0, TOO_FEW = 1, CONSTANT = 2, NOT_FINITE = 3, NOT_CONVERGED = 4 };

struct Sum {
    __device__ double operator()(double a, double b) const { return a + b; }
};
struct Least {
    __device__ double operator()(double a, double b) const { return b < a ? b : a; }
};

// Combine each of `values` over the block. Every thread gets the same results, so all branch alike.
template <int N, typename Combine>
__device__ void reduce(double (&values)[N], double* scratch, Combine combine) {
    for (int k = 0; k < N; ++k) {
        for (int distance = 16; distance > 0; distance /= 2) {
            values[k] = combine(values[k], __shfl_xor_sync(0xffffffffu, values[k], distance));
        }
        if (threadIdx.x % 32 == 0) scratch[k * WARPS + threadIdx.x / 32] = values[k];
    }
    __syncthreads();
    for (int k = 0; k < N; ++k) {
        values[k] = scratch[k * WARPS];
        for (int warp = 1; warp < WARPS; ++warp) {
            values[k] = combine(values[k], scratch[k * WARPS + warp]);
        }
    }
    __syncthreads();
}

template <typename T>
struct Row {
    const T* scores;
    const bool* mask;       // Or null.
    const double* weights;  // Or null.
    double threshold;       // NaN censors nothing.

    __device__ double weight(long long i) const {
        if (mask && !mask[i]) return 0.0;
        return weights ? weights[i] : 1.0;
    }
    // The standardised score, which is at least 0; or -1 where it is unused or censored.
    __device__ float standard(long long i, double origin, double per_unit) const {
        const double x = scores[i];
        return weight(i) > 0 && !(x <= threshold) ? float((x - origin) * per_unit) : -1.0f;
    }
};

__device__ void report(double* fit, Status status, double mu = 0, double lam = 0) {
    if (threadIdx.x != 0) return;
    const double nan = __longlong_as_double(0x7ff8000000000000LL);
    fit[0] = status == OK ? mu : nan;
    fit[1] = status == OK ? lam : nan;
    fit[2] = status;
}

__device__ bool is_finite(double x) { return x - x == 0; }

// `mask` and `weights` may be null. `fits` is (rows, 3).
template <typename T>
__global__ void __launch_bounds__(THREADS)
    fit_gumbel(const T* scores, const bool* mask, const double* weights, const double* thresholds,
               const double* censored_elsewhere, double* fits, long long columns,
               long long min_scores, double tolerance, int max_steps) {
    __shared__ float cache[CACHED];
    __shared__ double scratch[5 * WARPS];
    const long long start = blockIdx.x * columns;
    const Row<T> row = {scores + start, mask ? mask + start : nullptr,
                        weights ? weights + start : nullptr, thresholds[blockIdx.x]};
    double* fit = fits + 3LL * blockIdx.x;

    // Each thread sums about its own first score, which keeps the digits of a tiny spread, and
    // moves its sums to the common origin once that is known.
    double count = 0, below = 0, w0 = 0, w1 = 0, w2 = 0, first = 0;
    double least[2] = {1.7976931348623157e308, 1.7976931348623157e308};  // Of x, and of -x.
    for (long long i = threadIdx.x; i < columns; i += THREADS) {
        const double x = row.scores[i], w = row.weight(i);
        if (!(w > 0)) continue;
        if (x <= row.threshold) {
            below += w;
            continue;
        }
        if (count == 0) first = x;
        count += 1;
        w0 += w;
        w1 += w * (x - first);
        w2 += w * (x - first) * (x - first);
        least[0] = Least()(least[0], x);
        least[1] = Least()(least[1], -x);
    }
    reduce(least, scratch, Least());
    const double offset = count > 0 ? first - least[0] : 0;
    double sums[5] = {count, below, w0, w1 + w0 * offset, w2 + offset * (2 * w1 + w0 * offset)};
    reduce(sums, scratch, Sum());
    if (sums[0] < min_scores) return report(fit, TOO_FEW);
    if (!is_finite(sums[4])) return report(fit, NOT_FINITE);
    if (least[0] == -least[1]) return report(fit, CONSTANT);

    const double censored = sums[1] + censored_elsewhere[blockIdx.x], total = sums[2];
    const double above_least = sums[3] / total;
    const double origin = censored > 0 ? row.threshold : least[0];
    const double unit = (least[0] - origin) + above_least, per_unit = 1 / unit;
    // A thread reads back only what it wrote, so no barrier is needed.
    for (int i = threadIdx.x; i < columns && i < CACHED; i += THREADS) {
        cache[i] = row.standard(i, origin, per_unit);
    }

    const double spread = sqrt(fmax(sums[4] / total - above_least * above_least, 0.0)) * per_unit;
    const double moment_estimate = spread * 0.779696801233676;  // sqrt(6) / pi
    double beta = fmin(fmax(fmax(moment_estimate, censored / (censored + total)), 1e-3), 1.0);
    double low = 0, high = 1;
    for (int steps = 0; steps < max_steps; ++steps) {
        const float rate = float(1 / beta);
        beta = 1 / double(rate);
        double tilted[3] = {0, 0, 0};
        for (long long i = threadIdx.x; i < columns; i += THREADS) {
            const float y = i < CACHED ? cache[i] : row.standard(i, origin, per_unit);
            if (y < 0) continue;
            double term = expf(-rate * y);
            if (weights) term *= row.weights[i];
            tilted[0] += term;
            tilted[1] += term * y;
            tilted[2] += term * y * y;
        }
        reduce(tilted, scratch, Sum());
        const double z = tilted[0] + censored, mean = tilted[1] / z;
        const double variance = tilted[2] / z - mean * mean;
        const double h = beta - 1 + mean, step = -h / (1 + variance / (beta * beta));
        if (fabs(step) <= tolerance * beta) {
            const double change = 1 / (beta + step) - 1 / beta, scale = unit * (beta + step);
            const double log_z = log(z / total) + change * (change * variance / 2 - mean);
            const double mu = origin - scale * log_z;
            return report(fit, is_finite(mu + 1 / scale) ? OK : NOT_CONVERGED, mu, 1 / scale);
        }
        if (h < 0) {
            low = beta;
        } else {
            high = beta;
        }
        beta = low < beta + step && beta + step <= high ? beta + step : (low + high) / 2;
    }
    report(fit, NOT_CONVERGED);
}
