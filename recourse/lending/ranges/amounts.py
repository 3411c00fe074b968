"""The amounts that a feature's column can hold, which are far more than its grid."""

import numpy as np

from ...arrays import Floats, Ints
from ...problem.problem import Problem


class Amounts:
    """Steps through whole numbers, or else through every float that the column has.

    A round amount is one that a letter may print: a whole number, or a number with as many
    decimals as the first digit of the feature's step needs. Arguments broadcast, and a `sign` is
    1 for upwards and -1 for downwards.
    """

    def __init__(self, problem: Problem) -> None:
        features = problem.space.features
        columns = [problem.schema.columns[j] for j in problem.space.column]
        steps = np.array([feature.step for feature in features])
        self.whole = np.array([column.whole for column in columns]) & (steps % 1 == 0)
        self._single = np.array([column.single for column in columns]) & problem.space.numeric
        self._scale = np.array([feature.scale for feature in features])
        self._per_unit = 10.0 ** np.maximum(-np.floor(np.log10(steps)), 0)

    def held(self, feature: Ints, value: Floats) -> Floats:
        """Round as the column's dtype does."""
        return np.where(self._single[feature], value.astype(np.float32), value) + 0.0

    def after(self, feature: Ints, value: Floats, sign: Floats) -> Floats:
        """Return the first amount past `value`."""
        ahead = sign * value
        single = ahead.astype(np.float32)
        single = np.where(single > ahead, single, np.nextafter(single, np.float32(np.inf)))
        real = np.where(self._single[feature], single, np.nextafter(ahead, np.inf))
        return sign * np.where(self.whole[feature], np.floor(ahead) + 1, real) + 0.0

    def round_after(self, feature: Ints, value: Floats, sign: Floats) -> Floats:
        """Return the first round amount past `value`."""
        per_unit = self._per_unit[feature]
        count = np.round(value * per_unit)
        nearest = self.held(feature, count / per_unit)
        following = self.held(feature, (count + sign) / per_unit)
        past = np.where(sign * nearest > sign * value, nearest, following)
        # Far from zero, the floats lie further apart than the round amounts.
        return np.where(sign * past > sign * value, past, self.after(feature, value, sign))

    def stretched(self, feature: Ints, value: Floats) -> Floats:
        """Measure evenly among usual amounts, and by the logarithm among huge ones."""
        return np.asarray(np.arcsinh(value / self._scale[feature]))

    def middle(self, feature: Ints, near: Floats, far: Floats) -> Floats:
        """Return an amount past `near` and not past `far`: a round one, if there is any."""
        sign = np.sign(far - near)
        centre = (self.stretched(feature, near) + self.stretched(feature, far)) / 2
        centre = np.sinh(centre) * self._scale[feature]
        centre = np.clip(centre, np.minimum(near, far), np.maximum(near, far))
        middle = far
        for candidate in (  # each is preferred to those before it
            self.after(feature, centre, sign),
            self.round_after(feature, near, sign),
            self.round_after(feature, centre, sign),
        ):
            middle = np.where(sign * candidate <= sign * far, candidate, middle)
        return middle
