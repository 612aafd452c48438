# As close to PostgreSQL's layout as clang-format comes.
BasedOnStyle: LLVM
ColumnLimit: 100
UseTab: Always
TabWidth: 4
IndentWidth: 4
BreakBeforeBraces: Allman
AlwaysBreakAfterReturnType: AllDefinitions
AllowShortFunctionsOnASingleLine: None
AllowShortEnumsOnASingleLine: false
IndentCaseLabels: true
SpaceAfterCStyleCast: true
SortIncludes: Never
ForEachMacros: [foreach, dlist_foreach, dlist_foreach_modify]
