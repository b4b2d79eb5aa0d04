// Superpositions that raise the TM-score, one thread for each job. Neighbouring jobs are mostly of
// the same chains, so they share their points in the cache. align/structure/superposition.py is the
// twin, and gives the method.

#include "superposition.cuh"

constexpr int SQUARINGS = 10;

// Weighted sums over pairs (a, b).
struct Moments {
    float total, a[3], b[3], products[3][3];

    __device__ void add(float weight, const Point& p, const Point& q) {
        const float ps[3] = {p.x, p.y, p.z}, qs[3] = {q.x, q.y, q.z};
        total += weight;
#pragma unroll
        for (int i = 0; i < 3; ++i) {
            a[i] += weight * ps[i], b[i] += weight * qs[i];
#pragma unroll
            for (int j = 0; j < 3; ++j) products[i][j] += weight * ps[i] * qs[j];
        }
    }
};

// The top eigenvector of Horn's matrix for a covariance.
__device__ void quaternion(const float (&c)[3][3], float (&q)[4]) {
    float norm = 0;
#pragma unroll
    for (int k = 0; k < 9; ++k) norm += c[k / 3][k % 3] * c[k / 3][k % 3];
    const float shift = sqrtf(3 * norm) + 1e-9f;
    const float ab = c[1][2] - c[2][1], ac = c[2][0] - c[0][2], ad = c[0][1] - c[1][0];
    const float bc = c[0][1] + c[1][0], bd = c[2][0] + c[0][2], cd = c[1][2] + c[2][1];
    float power[4][4] = {{shift + c[0][0] + c[1][1] + c[2][2], ab, ac, ad},
                         {ab, shift + c[0][0] - c[1][1] - c[2][2], bc, bd},
                         {ac, bc, shift - c[0][0] + c[1][1] - c[2][2], cd},
                         {ad, bd, cd, shift - c[0][0] - c[1][1] + c[2][2]}};
    for (int round = 0; round < SQUARINGS; ++round) {
        const float trace = power[0][0] + power[1][1] + power[2][2] + power[3][3];
        const float scale = 1 / (trace * trace);
        float next[4][4];
#pragma unroll
        for (int i = 0; i < 4; ++i)
#pragma unroll
            for (int j = i; j < 4; ++j)
                next[i][j] = next[j][i] =
                    (power[i][0] * power[j][0] + power[i][1] * power[j][1] +
                     power[i][2] * power[j][2] + power[i][3] * power[j][3]) * scale;
#pragma unroll
        for (int k = 0; k < 16; ++k) power[k / 4][k % 4] = next[k / 4][k % 4];
    }
    const bool late = power[2][2] + power[3][3] > power[0][0] + power[1][1];
    const bool second = power[1][1] > power[0][0], fourth = power[3][3] > power[2][2];
#pragma unroll
    for (int k = 0; k < 4; ++k)
        q[k] = late ? (fourth ? power[3][k] : power[2][k]) : (second ? power[1][k] : power[0][k]);
}

__device__ Motion best_motion(const Moments& sums) {
    const float share = 1 / (sums.total + 1e-20f);
    const float a[3] = {sums.a[0] * share, sums.a[1] * share, sums.a[2] * share};
    float covariance[3][3], q[4];
#pragma unroll
    for (int k = 0; k < 9; ++k)
        covariance[k / 3][k % 3] = sums.products[k / 3][k % 3] - a[k / 3] * sums.b[k % 3];
    quaternion(covariance, q);
    const float w = q[0], i = q[1], j = q[2], k = q[3], s = 2 / (w * w + i * i + j * j + k * k);
    Motion found = {{1 - s * (j * j + k * k), s * (i * j - w * k), s * (i * k + w * j), 0,
                     s * (i * j + w * k), 1 - s * (i * i + k * k), s * (j * k - w * i), 0,
                     s * (i * k - w * j), s * (j * k + w * i), 1 - s * (i * i + j * j), 0}};
    const Point turned = found.move({a[0], a[1], a[2]});
    found.m[3] = sums.b[0] * share - turned.x;
    found.m[7] = sums.b[1] * share - turned.y;
    found.m[11] = sums.b[2] * share - turned.z;
    return found;
}

// Calls visit(place, a, b) for each pair in turn, and returns their number.
template <typename Visit>
__device__ int for_each_pair(const Job& job, const int* partners, Visit visit) {
    int count = 0;
    for (int i = 0; i < job.length; ++i)
        if (const int partner = job.start < 0 ? i + 1 : partners[job.start + i])
            visit(count++, job.moving[i], job.fixed[partner - 1]);
    return count;
}

// `windows` is (window_count, 2). Without WINDOWS, a job starts from its motion.
template <bool WINDOWS>
__global__ void __launch_bounds__(128)
    fit(const float* __restrict__ points, const long long* __restrict__ jobs, long long count,
        const int* __restrict__ partners, const float* __restrict__ squares,
        const float* __restrict__ windows, int window_count, int fits, float* __restrict__ motions,
        float* __restrict__ sums) {
    const long long number = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (number >= count) return;
    const Job job(points, jobs + 5 * number);
    const float square = squares[number];
    Motion& kept = reinterpret_cast<Motion*>(motions)[number];
    const int pairs = WINDOWS ? for_each_pair(job, partners, [](int, Point, Point) {}) : 0;
    float best = -1;
    for (int window = 0; window < (WINDOWS ? window_count : 1); ++window) {
        Motion motion;
        if (WINDOWS) {
            const float low = pairs * windows[2 * window] - 0.95f;
            const float high = pairs * windows[2 * window + 1] - 0.05f;
            Moments moments = {};
            for_each_pair(job, partners, [&](int place, Point a, Point b) {
                if (place > low && place < high) moments.add(1, a, b);
            });
            motion = best_motion(moments);
        } else {
            motion = kept;
        }
        float total = 0;
        for (int turn = 0; turn <= fits; ++turn) {
            Moments moments = {};
            total = 0;
            for_each_pair(job, partners, [&](int, Point a, Point b) {
                const float term = tm_term(motion.move(a), b, square);
                total += term;
                if (turn < fits) moments.add(term * term, a, b);
            });
            if (turn < fits) motion = best_motion(moments);
        }
        if (total > best) best = total, kept = motion;
    }
    sums[number] = best;
}
