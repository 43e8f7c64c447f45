"""Stepping through a work-item, forwards and backwards.

Nothing is ever paused. One replay lists the lines that the work-item runs, and moving about is moving in that
list. To look at memory, another replay runs up to the line in question, and gives up there.

timeline     the list of lines, and the replays
expressions  what `tile[y][x + 1]` means at one of them
"""
