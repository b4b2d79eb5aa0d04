"""What the algorithms run on: SIMD lanes, and arrays on either kind of device."""
