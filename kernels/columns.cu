// The scores of pairs of profiles' columns, a block for each pair. align/columns/__init__.py gives
// the formula.
//
// A thread follows one diagonal, which wraps round from the query's end to its start. So it has the
// cells before and after its own at hand, and a warp writes neighbouring bytes.

constexpr int RESIDUES = 40, FEATURES = 44, BITS = 16;  // As in align/columns/__init__.py.
constexpr int LARGEST = 60;                             // As in align/tables.py.

template <int FIRST, int STOP>
__device__ int dot(const signed char* a, const signed char* b) {
    int sum = 0;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 610
#pragma unroll
    for (int k = FIRST / 4; k < STOP / 4; ++k)
        sum = __dp4a(reinterpret_cast<const int*>(a)[k], reinterpret_cast<const int*>(b)[k], sum);
#else
    for (int k = FIRST; k < STOP; ++k) sum += a[k] * b[k];
#endif
    return sum;
}

// `jobs` is (blocks, 7), and `sheet` has a row of `tallest` for each column of each job's subject.
template <int THREADS>
__global__ void __launch_bounds__(THREADS)
    write_scores(const signed char* __restrict__ our_features, const int* __restrict__ our_places,
                 const signed char* __restrict__ their_features,
                 const int* __restrict__ their_places, const long long* __restrict__ jobs,
                 int motif, signed char* __restrict__ sheet, long long tallest) {
    jobs += 7ll * blockIdx.x;
    our_places += jobs[0], their_places += jobs[2], sheet += jobs[4] * tallest;
    const int height = jobs[1], width = jobs[3], scale = jobs[5], shift = jobs[6];
    for (int diagonal = threadIdx.x; diagonal < height && width > 0; diagonal += THREADS) {
        const signed char* a = our_features + (long long)our_places[diagonal] * FEATURES;
        const signed char* b = their_features + (long long)their_places[0] * FEATURES;
        int before = 0, own = dot<0, RESIDUES>(a, b);
        for (int i = diagonal, j = 0; j < width; ++j) {
            const int total = own + dot<RESIDUES, FEATURES>(a, b), below = i + 1 < height ? i + 1 : 0;
            int after = 0;
            if (j + 1 < width) {
                a = our_features + (long long)our_places[below] * FEATURES;
                b = their_features + (long long)their_places[j + 1] * FEATURES;
                after = dot<0, RESIDUES>(a, b);
            }
            const int gain = below ? max(min(before, after), 0) * motif >> 4 : 0;
            const int score = ((total + gain) * scale + shift) >> BITS;
            sheet[j * tallest + i] = min(max(score, -LARGEST), LARGEST);
            before = below ? own : 0, own = after, i = below;
        }
    }
}
