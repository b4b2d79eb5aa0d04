// The direct hit that starts the strongest path to each candidate. search/via/ gives the method.

struct Matrix {
    const int *starts, *columns;
    const double* values;
};

// Raises the structures in a row to `strength` times their entries. They are distinct, so the lanes
// of a warp share them out.
__device__ void offer(const Matrix& matrix, int row, double strength, int seed, double* best,
                      int* origin) {
    for (int at = matrix.starts[row] + threadIdx.x; at < matrix.starts[row + 1]; at += 32) {
        const int column = matrix.columns[at];
        const double offered = strength * matrix.values[at];
        if (offered > best[column]) best[column] = offered, origin[column] = seed;
    }
    __syncwarp();
}

// A block is one warp, which takes a query at a time. It has `size` cells of `best`, infinite
// between queries so that only candidates can take a path, and of `origin`.
template <typename T>
__global__ void __launch_bounds__(32)
    trace_via(const int* seed_starts, const int* seeds, const T* strengths,
              const int* sequence_starts, const int* sequence_columns, const T* sequence_values,
              const int* link_starts, const int* link_columns, const T* link_values,
              const int* structure_starts, const int* structure_columns, const T* structure_values,
              const int* __restrict__ candidates, int queries, int width, T* best, int* origin,
              int size, T infinity, int* __restrict__ out) {
    const Matrix links = {link_starts, link_columns, link_values};
    const Matrix structure = {structure_starts, structure_columns, structure_values};
    best += (long long)blockIdx.x * size, origin += (long long)blockIdx.x * size;
    for (long long query = blockIdx.x; query < queries; query += gridDim.x) {
        const int* columns = candidates + query * width;
        for (int place = threadIdx.x; place < width; place += 32)
            if (columns[place] >= 0) best[columns[place]] = 0;
        __syncwarp();
        int strongest = -1;
        T most = 0;
        for (int at = seed_starts[query]; at < seed_starts[query + 1]; ++at) {
            const int seed = seeds[at];
            const T strength = strengths[at];
            if (strength > most) strongest = seed, most = strength;
            offer(links, seed, strength, seed, best, origin);
            // The lanes share out the seed's neighbours. Two may raise one structure, but they name
            // the same origin. Doubles that are not negative order as their bits do.
            for (int edge = sequence_starts[seed] + threadIdx.x; edge < sequence_starts[seed + 1];
                 edge += 32) {
                const int next = sequence_columns[edge];
                const T reached = strength * sequence_values[edge];
                for (int link = link_starts[next]; link < link_starts[next + 1]; ++link) {
                    const int column = link_columns[link];
                    const long long bits = __double_as_longlong(reached * link_values[link]);
                    if (atomicMax(reinterpret_cast<long long*>(best + column), bits) < bits)
                        origin[column] = seed;
                }
            }
            __syncwarp();
        }
        if (seed_starts[query + 1] - seed_starts[query] > 1) {
            for (int place = 0; place < width; ++place) {
                const int column = columns[place];
                if (column < 0) continue;
                const T reached = best[column];
                const int seed = reached > 0 ? origin[column] : -1;
                __syncwarp();  // No lane goes on to raise a cell that another has yet to read.
                if (reached > 0) offer(structure, column, reached, seed, best, origin);
            }
        }
        for (int place = threadIdx.x; place < width; place += 32) {
            const int column = columns[place];
            const bool reached = column >= 0 && best[column] > 0;
            out[query * width + place] = reached ? origin[column] : strongest;
            if (column >= 0) best[column] = infinity;
        }
        __syncwarp();
    }
}
