"""Why an element is wrong.

stories             replays the launch to find each wrong element's writer, and calls on the rest
mismatch, ranges    what was found, as data and as text
loads, elements     the elements that a work-item loaded
origins, suspects   for a moved value: where it came from, and which variable holds the wrong address
dependence          for a computed value: the inputs that the reference uses
"""
