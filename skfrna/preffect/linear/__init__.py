"""The linear path: leave-one-out prediction of each count by a low-rank regression. It needs only numpy."""
