"""The strategies' names, apart from their code so that a request is checked without slow imports."""

from edgenas.errors import unknown_name

DEFAULT_STRATEGY = "surrogate"
STRATEGY_NAMES = (DEFAULT_STRATEGY, "nsga2", "random", "evolution", "bayes", "reinforce")
METHODS = ("carve", "train", "supernet", "darts", "predict")


def check_strategy(name: str) -> None:
    if name not in STRATEGY_NAMES:
        raise unknown_name("strategy", name, STRATEGY_NAMES)
