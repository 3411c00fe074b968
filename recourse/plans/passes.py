"""The passes that can find a plan, as `found_by` names them."""

# A method's own work.
METHOD = "method"  # for proposals that name no pass
BEAM = "beam"
POLICY = "policy"
DRAFTS = "drafts"
PROTOTYPES = "prototypes"
OPTIMISER = "optimiser"
SOLVER = "solver"

LOOK_AHEAD = "look-ahead"
GUIDED_LOOK_AHEAD = "guided look-ahead"

# A beam tries so many of a policy's choices that it succeeds even with a bad policy.
GUIDED_BEAM = "guided beam"

# Work that other code does for a method.
FALLBACK = "fallback search"
WIDER_SEARCH = "wider search"
CLIMBING = "hill climbing"
EXTREMES = "extreme values"
START = "start"
HELPERS = (FALLBACK, WIDER_SEARCH, CLIMBING, EXTREMES, START)

# Follows the name of the pass whose plan the revision replaced with a cheaper one.
REVISED = " + revision"
