"""The sweep: how far from success every single change of a state would leave it.

A feature's *options* are the values that a search considers for it, and a state holds one for each
feature. Sweeps run in compiled code. A sum of small trees (`trees`, `linked`) and a small network
(`networks`) are swept exactly. Any other model is first measured around one state, and the sweep
then takes the changes to add up (`measured`). Rules are exact on all (`checks`), and `sweeper` puts
one face on them.
"""
