# Off: a Datum is an integer that holds a pointer; PostgreSQL's macros multiply ints
# into sizes and take sizeof of pointers; glibc has no Annex K functions; and the
# arguments of an SQL function are often of one type.
Checks: >
  bugprone-*,
  clang-analyzer-*,
  performance-*,
  portability-*,
  readability-misleading-indentation,
  readability-redundant-*,
  -bugprone-easily-swappable-parameters,
  -bugprone-implicit-widening-of-multiplication-result,
  -bugprone-sizeof-expression,
  -clang-analyzer-security.insecureAPI.DeprecatedOrUnsafeBufferHandling,
  -performance-no-int-to-ptr
WarningsAsErrors: '*'
HeaderFilterRegex: '(^|/)src/(text|util|uce|types|functions|job|operations)/'
