// The alignment of single pairs in 32 bits, one warp for each, with its lanes along the subject.
// align/sequence/tracing.py is the twin, and gives the method.

constexpr unsigned ALL = 0xffffffffu;
// A lane takes RUN columns in a row, so that one running maximum over the warp serves a whole tile.
constexpr int RUN = 8, TILE = 32 * RUN;  // As in align/sequence/cuda.py.

template <typename Code>
struct Job {
    const Code* query;
    const signed char* rows;
    const int* positions;
    int letters, width, gap_open, gap_extend;
    int padded, pitch;  // The width rounded up to whole tiles, for `saved`, and to runs, for `low`.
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

// Within a tile, `saved` has each lane's first column, then each lane's second, and so on. A lane
// touches its own columns alone, so `saved` needs no barrier.
template <typename Code>
__device__ void copy_row(const Job<Code>& job, long long source, long long target) {
    for (int at = threadIdx.x % 32; at < 2 * job.padded; at += 32)
        job.saved[2 * target * job.padded + at] = job.saved[2 * source * job.padded + at];
}

template <typename Code>
__device__ void keep(const Job<Code>& job, long long line, int j, const int (&cells)[RUN]) {
    unsigned long long bytes = 0;
#pragma unroll
    for (int k = 0; k < RUN; ++k) bytes |= (unsigned long long)(cells[k] & 255) << 8 * k;
    if (j < job.width)
        *reinterpret_cast<unsigned long long*>(job.low + line * job.pitch + j) = bytes;
}

// Takes the current row from row `begin` to row `end`, and raises this lane's `best`.
template <bool TRACE, typename Code>
__device__ void fill(const Job<Code>& job, int begin, int end, Cell& best) {
    const int lane = threadIdx.x % 32;
    __syncwarp();  // Other lanes may still be reading `low`.
    for (int i = begin; i < end; ++i) {
        int before = 0, carried = 0;
        for (int first = 0; first < job.width; first += TILE) {
            const int j = first + lane * RUN;
            int *cells = job.saved + first + lane, *downs = cells + job.padded;
            int above[RUN], down[RUN], cell[RUN], reach = 0;
#pragma unroll
            for (int k = 0; k < RUN; ++k) above[k] = cells[32 * k], down[k] = downs[32 * k];
            if (TRACE && i == begin) keep(job, 0, j, above);
            const int neighbour = __shfl_up_sync(ALL, above[RUN - 1], 1);
#pragma unroll
            for (int k = 0; k < RUN; ++k) {
                const int diagonal = k ? above[k ? k - 1 : 0] : lane ? neighbour : before;
                down[k] = max(down[k], above[k] - job.gap_open) - job.gap_extend;
                const int match = j + k < job.width ? diagonal + job.score(i, j + k) : 0;
                cell[k] = max(max(down[k], 0), match);
                if (cell[k] > best.score) best = {cell[k], i + 1, j + k + 1};
                reach = max(reach, cell[k] + (j + k) * job.gap_extend);
            }
            reach = max(reach, carried);
            for (int by = 1; by < 32; by *= 2) reach = max(reach, __shfl_up_sync(ALL, reach, by));
            const int earlier = __shfl_up_sync(ALL, reach, 1);
            int running = lane ? earlier : carried;
#pragma unroll
            for (int k = 0; k < RUN; ++k) {
                const int ramp = (j + k) * job.gap_extend;
                running = max(running, cell[k] + ramp);
                cell[k] = max(cell[k], running - ramp - job.gap_open);
                cells[32 * k] = cell[k], downs[32 * k] = down[k];
            }
            if (TRACE) keep(job, i - begin + 1, j, cell);
            before = __shfl_sync(ALL, above[RUN - 1], 31), carried = __shfl_sync(ALL, reach, 31);
        }
    }
    __syncwarp();
}

// The cell in column k of `other` less that in column j of `line`, both counted from 1.
__device__ inline int change(const signed char* line, int j, const signed char* other, int k) {
    return (signed char)((k ? other[k - 1] : 0) - (j ? line[j - 1] : 0));
}

// `jobs` is (count, 6) and `found` (count, 5), as in align/sequence/__init__.py. Job n has the
// words of `scratch` from `offsets[n] - offsets[0]`. `partners` may be null.
template <typename Code, bool TRACE>
__global__ void __launch_bounds__(128, 2)
    align(const Code* __restrict__ codes, const signed char* __restrict__ rows,
          int letters, const int* __restrict__ positions, int gap_open, int gap_extend,
          const long long* __restrict__ jobs, int count, const long long* __restrict__ offsets,
          int* scratch, int* __restrict__ found, int* __restrict__ partners) {
    const long long number = (long long)blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
    if (number >= count) return;
    jobs += 6 * number, found += 5 * number;
    const int height = jobs[1], width = jobs[3], strip = jobs[4], lane = threadIdx.x % 32;
    const int strips = strip ? (height + strip - 1) / strip : 0;
    int* saved = scratch + (offsets[number] - offsets[0]);
    const int padded = (width + TILE - 1) / TILE * TILE, pitch = (width + RUN - 1) / RUN * RUN;
    signed char* low = reinterpret_cast<signed char*>(saved + 2ll * padded * (1 + strips));
    const Job<Code> job = {codes + jobs[0], rows,   positions + jobs[2], letters, width, gap_open,
                           gap_extend,      padded, pitch,               saved,   low};

    for (int at = lane; at < 2 * padded; at += 32) saved[at] = 0;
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
        const signed char* line = low + (long long)(i - held * strip) * pitch;
        if (!owed) {
            const int score = job.score(i - 1, j - 1);
            if (change(line - pitch, j - 1, line, j) == score) {
                if (lane == 0) found[1] = i, found[3] = j;
                if (lane == 0 && partners) partners[jobs[5] + j - 1] = i;
                cell -= score, --i, --j;
                continue;
            }
            int value = cell, k = j;
            owed = cell + gap_open;
            for (; k > 1 && owed < best.score && (k == j || value != owed); --k)
                value += change(line, k, line, k - 1), owed += gap_extend;
            if (k < j && value == owed) {
                cell = value, j = k, owed = 0;
                continue;
            }
            owed = cell + gap_open;
        }
        cell += change(line, j, line - pitch, j), --i, owed += gap_extend;
        if (cell == owed) owed = 0;
    }
}
