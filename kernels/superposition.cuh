// Points, motions and jobs, as in align/structure/superposition.py and candidates.py.

struct Point {
    float x, y, z;
};

struct Motion {
    float m[12];

    __device__ Point move(const Point& p) const {
        return {m[0] * p.x + (m[1] * p.y + (m[2] * p.z + m[3])),
                m[4] * p.x + (m[5] * p.y + (m[6] * p.z + m[7])),
                m[8] * p.x + (m[9] * p.y + (m[10] * p.z + m[11]))};
    }
};

struct Job {
    const Point *moving, *fixed;
    int length, other_length;
    long long start;  // Of its partners, or -1 for two runs that are paired with no gap.

    __device__ Job(const float* points, const long long* row)
        : moving(reinterpret_cast<const Point*>(points) + row[0]),
          fixed(reinterpret_cast<const Point*>(points) + row[2]),
          length(row[1]),
          other_length(row[3]),
          start(row[4]) {}
};

// 1 / (1 + (d / d0)^2), given the square of d0.
__device__ inline float tm_term(const Point& a, const Point& b, float square) {
    const float x = a.x - b.x, y = a.y - b.y, z = a.z - b.z;
    return __fdividef(square, x * x + (y * y + (z * z + square)));
}
