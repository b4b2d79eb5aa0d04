// Smith-Waterman scores of every query against every subject, two subjects to a 32-bit word.
//
// A block takes two subjects and GROUPS queries. The subjects' scores lie in shared memory, a tile
// of GROUP * COLUMNS positions at a time. A group of threads takes one query down the tile as a
// wavefront: each thread keeps COLUMNS columns in registers, one row behind its left neighbour.

constexpr int GROUP = 8;    // With 16-byte loads, eight threads meet each bank once, whatever rows.
constexpr int GROUPS = 16;  // As in align/sequence/cuda.py.
constexpr int SATURATED = 255;
constexpr int NEVER = -128;  // The score outside a subject or a query.
constexpr unsigned ALL = 0xffffffffu;

#ifdef __CUDA_ARCH__  // cuda_fp16.h may not be installed. These take sm_80.
__device__ inline unsigned half_add_relu(unsigned a, unsigned b) {
    asm("fma.rn.relu.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(0x3c003c00u), "r"(b));
    return a;
}
__device__ inline unsigned half_max(unsigned a, unsigned b) {
    asm("max.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}
#endif

// The bits of the 2,048 smallest halves count up in equal steps, so a score from 0 up is a half and
// a 16-bit integer at once. Sums are taken as halves, which leaves the integer units, the
// bottleneck, to the maxima. Larger scores round, but a best score never falls below SATURATED.
__device__ inline unsigned as_halves(int low, int high) {
    return unsigned(low < 0 ? 0x8000 - low : low) | unsigned(high < 0 ? 0x8000 - high : high) << 16;
}

// Maxima of two scores in a word, by the DPX instructions of sm_90 or else as halves.
template <bool DPX>
struct Two {
    __device__ static unsigned most(unsigned a, unsigned b, unsigned c) {
        if constexpr (DPX) return __vimax3_s16x2(a, b, c);
        else return half_max(half_max(a, b), c);
    }
    // A cost, in the form that `extended` takes.
    __device__ static unsigned cost(int value) {
        return DPX ? (-value & 0xffffu) * 0x10001u : as_halves(-value, -value);
    }
    // max(gap - cost, opened)
    __device__ static unsigned extended(unsigned gap, unsigned cost, unsigned opened) {
        if constexpr (DPX) return __viaddmax_s16x2(gap, cost, opened);
        else return half_max(half_add_relu(gap, cost), opened);
    }
};

struct __align__(16) Four {
    unsigned at[4];
};

// What a row hands from one tile to the next.
struct __align__(8) Edge {
    unsigned cell, across;
};

// Queries are taken in `query_order`, longest first, and `sorted_starts` are their offsets in that
// order. `subjects` lists those of this launch. A block has `edge_rows` rows of `edges` if TILED,
// and otherwise no subject is wider than a tile. Shared memory is (letters + 1) * TILE words.
template <int COLUMNS, bool TILED, bool DPX>
__global__ void __launch_bounds__(GROUP * GROUPS, 1)
    scan(const unsigned char* __restrict__ codes, const long long* __restrict__ query_starts,
         const long long* __restrict__ query_order, const long long* __restrict__ sorted_starts,
         int queries, const signed char* __restrict__ rows, int letters,
         const int* __restrict__ positions, const long long* __restrict__ starts,
         const long long* __restrict__ subjects, int count, int gap_open, int gap_extend,
         long long* edges, long long edge_rows, unsigned char* __restrict__ out, int out_width) {
    using Op = Two<DPX>;
    constexpr int TILE = GROUP * COLUMNS;
    extern __shared__ __align__(16) unsigned table[];  // [letter][four columns][thread][column]
    const int member = threadIdx.x % GROUP;
    const unsigned open = as_halves(-gap_open - gap_extend, -gap_open - gap_extend);
    const unsigned extend = Op::cost(gap_extend);
    const int twos = (count + 1) / 2;
    const long long items = (long long)twos * ((queries + GROUPS - 1) / GROUPS);

    for (long long item = blockIdx.x; item < items; item += gridDim.x) {
        const int two = item % twos, chunk = item / twos * GROUPS;
        const long long a = subjects[2 * two], b = subjects[min(2 * two + 1, count - 1)];
        const int *of_a = positions + starts[a], *of_b = positions + starts[b];
        const int width_a = starts[a + 1] - starts[a], width_b = starts[b + 1] - starts[b];
        const int width = max(width_a, width_b);

        const int place = min(chunk + int(threadIdx.x) / GROUP, queries);
        const int leader = min(chunk + int(threadIdx.x) / 32 * (32 / GROUP), queries);
        const int height = sorted_starts[min(place + 1, queries)] - sorted_starts[place];
        const int tallest = sorted_starts[min(leader + 1, queries)] - sorted_starts[leader];
        const long long number = query_order[min(place, queries - 1)];
        const unsigned char* query = codes + query_starts[number];
        Edge* edge = reinterpret_cast<Edge*>(edges);
        if (TILED) edge += blockIdx.x * edge_rows + sorted_starts[place] - sorted_starts[chunk];

        unsigned best = 0;
        for (int first = 0; first < width; first += TILE) {
            __syncthreads();
            for (int word = threadIdx.x; word < TILE; word += GROUP * GROUPS) {
                const int j =
                    first + word / 4 % GROUP * COLUMNS + word / (4 * GROUP) * 4 + word % 4;
                const signed char* row_a = rows + (long long)(j < width_a ? of_a[j] : 0) * letters;
                const signed char* row_b = rows + (long long)(j < width_b ? of_b[j] : 0) * letters;
                for (int letter = 0; letter < letters; ++letter)
                    table[letter * TILE + word] = as_halves(j < width_a ? row_a[letter] : NEVER,
                                                            j < width_b ? row_b[letter] : NEVER);
                table[letters * TILE + word] = as_halves(NEVER, NEVER);
            }
            __syncthreads();

            // The rows for which this thread reads an edge, and those for which it writes one.
            const unsigned reads = TILED && member == 0 && first > 0 ? height : 0;
            const unsigned writes =
                TILED && member == GROUP - 1 && first + TILE < width ? height : 0;
            unsigned above[COLUMNS] = {}, down[COLUMNS] = {}, corner = 0;
            // A row's letter and edge are fetched a step early.
            int letter = member == 0 && height > 0 ? query[0] : letters;
            Edge entering = reads ? edge[0] : Edge{}, leaving = {};
#pragma unroll 2
            for (int i = -member; i < tallest + GROUP - 1 - member; ++i) {
                const Four* scores = reinterpret_cast<const Four*>(table + letter * TILE) + member;
                letter = unsigned(i + 1) < unsigned(height) ? query[i + 1] : letters;
                unsigned left = __shfl_up_sync(ALL, leaving.cell, 1, GROUP);
                unsigned across = __shfl_up_sync(ALL, leaving.across, 1, GROUP);
                if (member == 0) left = entering.cell, across = entering.across;
                entering = unsigned(i + 1) < reads ? edge[i + 1] : Edge{};

                unsigned diagonal = corner;
                corner = left;
#pragma unroll
                for (int four = 0; four < COLUMNS / 4; ++four) {
                    const Four score = scores[four * GROUP];
#pragma unroll
                    for (int k = 0; k < 4; ++k) {
                        const int c = 4 * four + k;
                        const unsigned matched = half_add_relu(diagonal, score.at[k]);
                        diagonal = above[c];
                        above[c] = Op::most(matched, down[c], across);
                        const unsigned opened = half_add_relu(above[c], open);
                        down[c] = Op::extended(down[c], extend, opened);
                        across = Op::extended(across, extend, opened);
                        if (k % 2) best = Op::most(best, above[c - k % 2], above[c]);
                    }
                }
                leaving = {above[COLUMNS - 1], across};
                if (unsigned(i) < writes) edge[i] = leaving;
            }
        }
        for (int distance = GROUP / 2; distance > 0; distance /= 2)
            best = Op::most(best, best, __shfl_xor_sync(ALL, best, distance));
        if (member == 0 && place < queries) {
            out[number * out_width + a] = min(int(best & 0xffffu), SATURATED);
            out[number * out_width + b] = min(int(best >> 16), SATURATED);
        }
    }
}
