// Alignments of superposed chains. align/structure/paths.py is the twin, and gives the recurrence.

#include "superposition.cuh"

// A job has GROUP threads, each with RUN rows in its registers. They sweep a strip of rows along the
// columns, each thread one column behind the last. As in align/structure/cuda.py.
constexpr int GROUP = 8, RUN = 8, STRIP = GROUP * RUN;

// A job's scratch is the last row of the strip before, and then [strip][step][thread] two bits for
// each of a thread's rows: the way back is to the left, or else along the diagonal.
struct Table {
    float* edge;
    unsigned short* bits;
    int steps;

    __device__ unsigned short& word(int strip, int step, int thread) const {
        return bits[((long long)strip * steps + step) * GROUP + thread];
    }
    __device__ int way(int i, int j) const {
        const int thread = i % STRIP / RUN;
        return word(i / STRIP, j + thread, thread) >> 2 * (i % RUN);
    }
};

// Job n has the words of `scratch` from `offsets[n] - offsets[0]`. All threads of a warp take as
// many steps as its largest job, so that they meet at each shuffle.
template <typename T>
__global__ void __launch_bounds__(128)
    pair_up(const T* __restrict__ points, const long long* __restrict__ jobs, long long count,
            const T* __restrict__ motions, const T* __restrict__ squares,
            const long long* __restrict__ offsets, T* scratch, int* __restrict__ partners) {
    const long long wanted = ((long long)blockIdx.x * blockDim.x + threadIdx.x) / GROUP;
    const long long number = min(wanted, count - 1);
    const int thread = threadIdx.x % GROUP;
    const Job job(points, jobs + 5 * number);
    const int height = wanted < count ? job.length : 0, width = job.other_length;
    T* edge = scratch + (offsets[number] - offsets[0]);
    const Table table = {edge, reinterpret_cast<unsigned short*>(edge + width), width + GROUP - 1};
    const float square = squares[number];
    int most_rows = height, most_steps = table.steps;
    for (int distance = GROUP; distance < 32; distance *= 2) {
        most_rows = max(most_rows, __shfl_xor_sync(~0u, most_rows, distance));
        most_steps = max(most_steps, __shfl_xor_sync(~0u, most_steps, distance));
    }

    for (int strip = 0; strip * STRIP < most_rows; ++strip) {
        const int first = strip * STRIP + thread * RUN;
        const Motion motion = reinterpret_cast<const Motion*>(motions)[number];
        Point rows[RUN];
        float cells[RUN], corner = 0;
#pragma unroll
        for (int k = 0; k < RUN; ++k)
            rows[k] = motion.move(job.moving[min(first + k, job.length - 1)]), cells[k] = 0;
        for (int step = 0; step < most_steps; ++step) {
            const int j = step - thread;
            float up = __shfl_up_sync(~0u, cells[RUN - 1], 1, GROUP);
            if (first >= height || j < 0 || j >= width) continue;
            if (thread == 0) up = strip ? edge[j] : 0;
            const Point other = job.fixed[j];
            float diagonal = corner;
            unsigned ways = 0;
            corner = up;
#pragma unroll
            for (int k = 0; k < RUN; ++k) {
                const float match = diagonal + tm_term(rows[k], other, square);
                const float cell = fmaxf(match, up);
                ways |= (cells[k] >= cell ? 1u : match > up ? 2u : 0u) << 2 * k;
                diagonal = cells[k], up = cells[k] = fmaxf(cell, cells[k]);
            }
            table.word(strip, step, thread) = ways;
            // The first thread read this some steps ago, and the value here depends on its reading.
            if (thread == GROUP - 1) edge[j] = up;
        }
        __syncwarp();
    }

    if (thread) return;
    for (int i = height - 1, j = width; i >= 0; --i) {
        int way = 0;
        while (j && (way = table.way(i, j - 1)) & 1) --j;
        partners[job.start + i] = j && way & 2 ? j-- : 0;
    }
}

// One thread for each job. `stretches` is (count, 4).
template <typename T>
__global__ void trim(const T* __restrict__ points, const long long* __restrict__ jobs,
                     long long count, const T* __restrict__ motions, const T* __restrict__ squares,
                     const T* __restrict__ least, T cost, int* __restrict__ partners,
                     T* __restrict__ terms, int* __restrict__ stretches) {
    const long long number = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (number >= count) return;
    const Job job(points, jobs + 5 * number);
    const Motion motion = reinterpret_cast<const Motion*>(motions)[number];
    partners += job.start, terms += job.start;
    float total = 0, best = 0;
    int2 began = {}, last = {};
    int4 found = {};
    for (int i = 0; i < job.length; ++i) {
        const int j = partners[i];
        terms[i] = 0;
        if (!j) continue;
        const float term = tm_term(motion.move(job.moving[i]), job.fixed[j - 1], squares[number]);
        if (term < least[number]) {
            partners[i] = 0;
            continue;
        }
        total -= cost * (i + 1 - last.x + j - last.y);
        if (total <= 0) total = 0, began = {i + 1, j};
        total += term, last = {i + 1, j}, terms[i] = term;
        if (total > best) best = total, found = {began.x, last.x, began.y, last.y};
    }
    stretches += 4 * number;
    stretches[0] = found.x, stretches[1] = found.y, stretches[2] = found.z, stretches[3] = found.w;
}
