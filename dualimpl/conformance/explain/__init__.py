"""Why an element is wrong.

stories             replays the launch to find each wrong element's writer, and calls on the rest
mismatch            what was found, as data and as text
loads, elements     the elements that a work-item loaded
origins, suspects   for a moved value: where it came from, and which variable holds the wrong address
patterns            what all wrong elements have in common
flow                for a computed value: the steps and inputs that made it
conclusions         puts what the rest found out about it into words
dependence          which other inputs the reference uses, found by perturbing them
influence, symmetry which inputs it uses in another way, found by trials on changed inputs
repairs             which small change of the kernel makes it right, among many mutants
doubts              whether such a change may only avoid the fault
ranking             if none does, which lines have mutants that move the output like its errors
definitions         where the values are made that such a line, or a wrong load, uses
experiments         holds a mutant against one element, and then against samples of many
samples             chooses those, and other inputs for them
names               finds macros, constants and types in the source's text
macros              copies of the source in which a macro has more parentheses
solving             finds a number that a mutant needs
"""
