"""Few calls of a black box: learn a stand-in for it, search that, and ask about little."""
