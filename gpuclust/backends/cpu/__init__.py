"""The primitives in Numba, on an explicit vector type.

    jit, pointers, simd, series    compiling, raw memory, vectors, elementary functions
    team                           serial kernels on several threads
    tile                           the one loop over pairs: a panel of rows in lanes against single rows
    assignment, lloyd, seeding,    k-means
    coverage, minibatch, sums
    metrics, blocks, pairwise,     distances and silhouettes
    silhouette

Kernels allocate nothing. Each takes a named tuple of arrays and numbers, turns the arrays into flat
pointers, and works through the tasks that its `Team` hands out.
"""
