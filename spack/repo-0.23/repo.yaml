# The recipes of ../spack_repo/gpushim, under the directory names that Spack 0.23 expects.
repo:
  namespace: gpushim
