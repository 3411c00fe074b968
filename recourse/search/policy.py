"""`Policy`: the shared search, guided by a policy that the user has trained."""

from ..envs.actions import Actions
from ..envs.checks import observer_class
from ..envs.episodes import ActionKind, check_action_kind
from ..envs.observation import Observer
from ..envs.over_time.observation import ActionObserver
from ..errors import SettingError
from ..problem.problem import Problem
from ..sequential.guides import CostGuide
from .action_guide import ActionGuide
from .guides import Discrete, Guide, Hybrid, PolicyFunction
from .methods import SearchMethod


class Policy(SearchMethod):
    """The search, guided by any policy trained on the environment.

    Args:
        policy: Takes a batch of observations and one of action masks. With discrete actions it
            returns a preference for each action (such as logits or Q-values) or one action a row.
            With hybrid actions it returns the same for features or actions, paired with amounts.
        actions: The kind of action that the policy was trained with: "discrete" or "hybrid".
        observer: The `observer` of the environment that the policy was trained on, if it had one.
        beam, tighten, max_calls: As for `Greedy`. With `beam=1, tighten=False`, the policy acts
            alone.

    Example:
        >>> def first_legal_action(observations, masks):
        ...     return masks.argmax(axis=1)
        >>> rc.Policy(first_legal_action).fit(problem).explain(denied).summary["status"].tolist()
        ['found', 'found']
    """

    thread_safe = False  # nothing is known of the policy

    def __init__(
        self,
        policy: PolicyFunction,
        *,
        actions: ActionKind = "discrete",
        observer: type[Observer | ActionObserver] | None = None,
        beam: int = 5,
        tighten: bool = True,
        max_calls: int | None = None,
    ) -> None:
        super().__init__(beam=beam, tighten=tighten, max_calls=max_calls)
        check_action_kind(actions)
        if not callable(policy):
            raise SettingError("policy must be a function of observations and action masks.")
        self.policy = policy
        self.actions = actions
        self.observer = observer

    def make_guide(self, problem: Problem, actions: Actions) -> Guide:
        hybrid = self.actions == "hybrid"
        observer = observer_class(self.observer, Observer)(problem, actions, hybrid)
        return Hybrid(self.policy, observer) if hybrid else Discrete(self.policy, observer)

    def make_cost_guide(self, problem: Problem) -> CostGuide:
        observer = observer_class(self.observer, ActionObserver)(problem)
        return ActionGuide(problem, self.policy, observer=observer, hybrid=self.actions == "hybrid")
