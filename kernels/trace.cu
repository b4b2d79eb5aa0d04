// The alignment of single pairs in 32 bits, one warp for each, with its lanes along the subject.
// align/sequence/tracing.py is the twin, and gives the method.

constexpr unsigned ALL = 0xffffffffu;

struct Job {
    const unsigned char* query;
    const signed char* rows;
    const int* positions;
    int letters, width, gap_open, gap_extend;
    int* saved;        // The current row's cells and downward gaps, and then the checkpoints.
    signed char* low;  // The lowest bytes of the row before a strip, and of the strip.

    __device__ int score(int i, int j) const {
        return rows[(long long)positions[j] * letters + query[i]];
    }
};

// A cell, counted from 1. The better has the higher score, or else comes first.
struct Cell {
    int score, i, j;

    __device__ bool beats(const Cell& other) const {
        if (score != other.score) return score > other.score;
        return i != other.i ? i < other.i : j < other.j;
    }
};

// Each lane copies the columns that it computes, here and below, so `saved` needs no barrier.
__device__ void copy_row(const Job& job, long long source, long long target) {
    for (int j = threadIdx.x % 32; j < job.width; j += 32)
        for (int half = 0; half < 2; ++half)
            job.saved[(2 * target + half) * job.width + j] =
                job.saved[(2 * source + half) * job.width + j];
}

// Takes the current row from row `begin` to row `end`, and raises this lane's `best`.
template <bool TRACE>
__device__ void fill(const Job& job, int begin, int end, Cell& best) {
    const int lane = threadIdx.x % 32, width = job.width;
    int *cells = job.saved, *downs = job.saved + width;
    __syncwarp();  // Other lanes may still be reading `low`.
    if (TRACE)
        for (int j = lane; j < width; j += 32) job.low[j] = cells[j];
    for (int i = begin; i < end; ++i) {
        int before = 0, carried = 0;
        for (int first = 0; first < width; first += 32) {
            const int j = first + lane, ramp = j * job.gap_extend;
            const bool inside = j < width;
            const int above = inside ? cells[j] : 0;
            const int down = max(inside ? downs[j] : 0, above - job.gap_open) - job.gap_extend;
            const int neighbour = __shfl_up_sync(ALL, above, 1);
            const int match = inside ? (lane ? neighbour : before) + job.score(i, j) : 0;
            int cell = max(max(down, 0), match);
            if (cell > best.score) best = {cell, i + 1, j + 1};
            int reach = max(cell + ramp, carried);
            for (int by = 1; by < 32; by *= 2) reach = max(reach, __shfl_up_sync(ALL, reach, by));
            cell = max(cell, reach - ramp - job.gap_open);
            if (inside) {
                cells[j] = cell, downs[j] = down;
                if (TRACE) job.low[(long long)(i - begin + 1) * width + j] = cell;
            }
            before = __shfl_sync(ALL, above, 31), carried = __shfl_sync(ALL, reach, 31);
        }
    }
    __syncwarp();
}

// The cell in column k of `other` less that in column j of `line`, both counted from 1.
__device__ inline int change(const signed char* line, int j, const signed char* other, int k) {
    return (signed char)((k ? other[k - 1] : 0) - (j ? line[j - 1] : 0));
}

// `jobs` is (count, 6) and `found` (count, 5), as in align/sequence/__init__.py. Job n has the words
// of `scratch` from `offsets[n] - offsets[0]`.
template <bool TRACE>
__global__ void __launch_bounds__(128, 4)
    align(const unsigned char* __restrict__ codes, const signed char* __restrict__ rows, int letters,
          const int* __restrict__ positions, int gap_open, int gap_extend,
          const long long* __restrict__ jobs, int count, const long long* __restrict__ offsets,
          int* scratch, int* __restrict__ found, int* __restrict__ partners) {
    const long long number = (long long)blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
    if (number >= count) return;
    jobs += 6 * number, found += 5 * number, partners += jobs[5];
    const int height = jobs[1], width = jobs[3], strip = jobs[4], lane = threadIdx.x % 32;
    const int strips = strip ? (height + strip - 1) / strip : 0;
    int* saved = scratch + (offsets[number] - offsets[0]);
    signed char* low = reinterpret_cast<signed char*>(saved + 2ll * width * (1 + strips));
    const Job job = {codes + jobs[0], rows,       positions + jobs[2], letters, width,
                     gap_open,        gap_extend, saved,               low};

    for (int j = lane; j < width; j += 32) saved[j] = saved[width + j] = 0;
    Cell best = {};
    if (!TRACE) fill<false>(job, 0, height, best);
    for (int held = 0; TRACE && held < strips; ++held) {
        copy_row(job, 0, held + 1);
        fill<true>(job, held * strip, min((held + 1) * strip, height), best);
    }
    for (int distance = 16; distance > 0; distance /= 2) {
        const Cell other = {__shfl_xor_sync(ALL, best.score, distance),
                            __shfl_xor_sync(ALL, best.i, distance),
                            __shfl_xor_sync(ALL, best.j, distance)};
        if (other.beats(best)) best = other;
    }
    if (lane == 0) found[0] = best.score, found[2] = best.i, found[4] = best.j;
    if (!TRACE) return;

    // All lanes walk back alike, so that all are there to compute a strip again.
    int cell = best.score, i = best.i, j = best.j, owed = 0, held = strips - 1;
    while (cell > 0) {
        if (i <= held * strip) {
            Cell unused = best;
            held = (i - 1) / strip;
            copy_row(job, held + 1, 0);
            fill<true>(job, held * strip, i, unused);
        }
        const signed char* line = low + (long long)(i - held * strip) * width;
        if (!owed) {
            const int score = job.score(i - 1, j - 1);
            if (change(line - width, j - 1, line, j) == score) {
                if (lane == 0) partners[j - 1] = found[1] = i, found[3] = j;
                cell -= score, --i, --j;
                continue;
            }
            int value = cell, k = j;
            for (owed = cell + gap_open; k > 1 && owed < best.score && (k == j || value != owed); --k)
                value += change(line, k, line, k - 1), owed += gap_extend;
            if (k < j && value == owed) {
                cell = value, j = k, owed = 0;
                continue;
            }
            owed = cell + gap_open;
        }
        cell += change(line, j, line - width, j), --i, owed += gap_extend;
        if (cell == owed) owed = 0;
    }
}
