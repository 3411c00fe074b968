"""How large a problem may be. Each limit is checked before the work that it bounds."""

from ..errors import ProblemError

MOST_COLUMNS = 10_000
MOST_ENTRIES = 1_000  # features, rules, derived columns or effects
MOST_ACTIONS = 200  # with the features, in a problem that has actions
MOST_HORIZON = 120
MOST_AMOUNTS = 10**12  # steps from 0 to an action's bounds
MOST_LEVELS = 1_000
MOST_LEVELS_IN_ALL = 20_000
MOST_CHARACTERS = 20_000  # of a rule or formula
MOST_TOKENS = 400
MOST_DEPTH = 30
MOST_TERMS = 50_000  # of one, once each list and chain of comparisons is written out


def check_limit(what: str, count: int, unit: str, most: int) -> None:
    if count > most:
        raise ProblemError(f"{what} has {count:,} {unit}, past the limit of {most:,}.")
