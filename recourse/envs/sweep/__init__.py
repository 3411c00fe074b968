"""The sweep: how far from success every single change of a state would leave it.

A feature's *options* are the values that a search considers for it, and a state holds one for each
feature. Sweeps run in compiled code, on one of two kinds of model. A sum of small trees is swept
exactly (`trees`). Any other model is first measured around one state, and the sweep then takes the
changes to add up (`measured`). Rules are exact on both (`checks`).
"""
