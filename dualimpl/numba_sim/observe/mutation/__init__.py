"""Runs mutants of a kernel: copies with one small change, to try which step is at fault.

There are thousands, so they are data and share one build. In it each operand of the source passes through a
hook, which looks up in a table whether to replace the value, and by what.

formulas        what a value can be replaced by
edits           the table, and the native function that applies it
hooks           puts the hooks into a build
quoting         finds an operand's text on its line
spelling        writes an operand as the source does
outline         what the source has around each operand: its parts, the values in scope, and the loops
changes         a mutant, as edits and as words
mutants         lists the changes of one operand that are worth trying
rearrangements  lists those that move something, change several operands, or combine work-items' values
omissions       lists those that add a term of several steps, a read or an assignment
runs            runs a mutant, with all checks or quickly
"""
